add_qgemm_component(QGemmWholeProgram
  BindCall.cpp
  CheckAccesses.cpp
  ConvertHost.cpp
  ExpandArithmetic.cpp
  ExpandGpuMath.cpp
  ForwardAsserts.cpp
  FreeBuffers.cpp
  FuseLoops.cpp
  LaunchKernels.cpp
  LowerGpuMemory.cpp
  OutlineLoops.cpp
  Pipeline.cpp
  PlaceBuffers.cpp
  Prepare.cpp
  SplitReductions.cpp
  SplitShapes.cpp
  Threads.cpp

  DEPENDS QGemmEmbedding QGemmRuntime QGemmTarget

  USES
  MLIRAffineToStandard
  MLIRArithTransforms
  MLIRArithValueBoundsOpInterfaceImpl
  MLIRBufferizationTransforms
  MLIRIndexDialect
  MLIRIndexToLLVM
  MLIRLinalgTransforms
  MLIRMathToLibm
  MLIRMemRefToLLVM
  MLIRMemRefTransforms
  MLIRMLProgramDialect
  MLIRSCFTransforms
  MLIRTensorInferTypeOpInterfaceImpl
  MLIRTensorTransforms
)

qgemm_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name WholeProgram)
