#include "Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;

void whole::registerDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, bufferization::BufferizationDialect,
                  index::IndexDialect, memref::MemRefDialect,
                  ml_program::MLProgramDialect>();
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  arith::registerValueBoundsOpInterfaceExternalModels(registry);
  bufferization::func_ext::registerBufferizableOpInterfaceExternalModels(
      registry);
  linalg::registerBufferizableOpInterfaceExternalModels(registry);
  linalg::registerSubsetOpInterfaceExternalModels(registry);
  scf::registerBufferizableOpInterfaceExternalModels(registry);
  scf::registerValueBoundsOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
  tensor::registerValueBoundsOpInterfaceExternalModels(registry);
}

void whole::registerPasses() {
  registerWholeProgramPasses();
  static PassPipelineRegistration<> pipeline(
      "qhost-to-llvm",
      "(internal) Every pass for a whole program's other ops on a CPU",
      [](OpPassManager &manager) {
        buildHostPipeline(manager, cantFail(lookupTarget("generic")));
      });
}

void whole::buildShapesPipeline(OpPassManager &manager) {
  manager.addPass(createSplitShapes());
}

void whole::buildHostPipeline(OpPassManager &manager, const Target &target) {
  manager.addPass(createConvertElementwiseToLinalgPass());
  manager.addPass(createCheckAccesses());
  manager.addPass(createFuseLoops());
  if (target.isGpu())
    manager.addPass(createSplitReductions());

  bufferization::OneShotBufferizePassOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  manager.addPass(bufferization::createOneShotBufferizePass(options));
  manager.addPass(createCanonicalizerPass());
  manager.addPass(createFreeBuffers());
  if (target.isGpu()) {
    manager.addPass(createLowerAffinePass());
    manager.addPass(createPlaceBuffers());
    manager.addPass(createForwardAsserts());
  }
  manager.addPass(createOutlineLoops());

  manager.addPass(arith::createArithEmulateUnsupportedFloats(
      {{"f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ",
        "f8E5M2FNUZ", "f8E8M0FNU"},
       "f32"}));
  if (target.isGpu()) {
    manager.addPass(createLowerGpuMemory());
    manager.addPass(createExpandGpuMath());
  }
  manager.addPass(createExpandArithmetic());
  manager.addPass(memref::createExpandStridedMetadataPass());
  manager.addPass(createLowerAffinePass());
  manager.addPass(createBindCall());
  manager.addPass(createSCFToControlFlowPass());
  manager.addPass(createConvertHost());
  manager.addPass(createReconcileUnrealizedCastsPass());
  if (target.isGpu()) {
    manager.addPass(createLaunchKernels({target.name.str()}));
    manager.addPass(createArithToLLVMConversionPass());
  }
}
