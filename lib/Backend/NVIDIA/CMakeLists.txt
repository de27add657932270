add_qgemm_backend(Nvidia
  Architectures.cpp
  Backend.cpp
  IR/BlockScaleInstruction.cpp
  IR/Dialect.cpp
  IR/Instructions.cpp
  IR/Tcgen05Instructions.cpp
  IR/TensorCores.cpp
  Ptxas.cpp
  Schedule/Arithmetic.cpp
  Schedule/Check.cpp
  Schedule/CostModel.cpp
  Schedule/Defaults.cpp
  Schedule/OperandTypes.cpp
  Schedule/Resources.cpp
  Schedule/Rows.cpp
  Schedule/SparseGroups.cpp
  Schedule/Select.cpp
  Schedule/Tcgen05.cpp
  Schedule/Tcgen05Tiles.cpp
  Schedule/TmaBoxes.cpp
  Transforms/AsyncCopy.cpp
  Transforms/DependentLaunch.cpp
  Transforms/Distribute.cpp
  Transforms/DistributeDot.cpp
  Transforms/DistributeRows.cpp
  Transforms/DistributeStagedStore.cpp
  Transforms/DistributeStore.cpp
  Transforms/LowerConversions.cpp
  Transforms/LowerCopies.cpp
  Transforms/LowerMath.cpp
  Transforms/LowerMatrixAccesses.cpp
  Transforms/LowerPipelines.cpp
  Transforms/LowerSplitK.cpp
  Transforms/LowerTcgen05.cpp
  Transforms/LowerWarpSpecialize.cpp
  Transforms/LowerWgmma.cpp
  Transforms/MatrixDescriptor.cpp
  Transforms/MergeKernels.cpp
  Transforms/Multibuffer.cpp
  Transforms/OperandCopy.cpp
  Transforms/OutlineLaunches.cpp
  Transforms/OverlapPromotion.cpp
  Transforms/PackedCodes.cpp
  Transforms/SharedMemory.cpp
  Transforms/SplitK.cpp
  Transforms/SplitMmaWarp.cpp
  Transforms/SplitTmaWarp.cpp
  Transforms/TensorCoreDot.cpp
  Transforms/Threads.cpp
  Transforms/Tma.cpp
  Transforms/UnpackInRegisters.cpp
  Transforms/UseTensorMemory.cpp
  Transforms/WarpSpecialize.cpp

  DIALECT IR/Dialect.td PASSES Transforms/Passes.td LLVM_TARGET NVPTX

  USES
  MLIRNVVMDialect
  MLIRNVVMToLLVM
  MLIRNVVMToLLVMIRTranslation
)

qgemm_tablegen(IR/Dialect.td Ops.h.inc -gen-op-decls)
qgemm_tablegen(IR/Dialect.td Ops.cpp.inc -gen-op-defs)
