#include "qgemm/Pipelines/Stages.h"

#include "Passes.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Dialect/QGemm/Transforms/Passes.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/TransformOps/TransformOps.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qgemm;

namespace {

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target's name")};
  Option<bool> inHost{*this, "in-host",
                      llvm::cl::desc("Keep every function's signature")};
};

using PipelineBuilder =
    std::function<void(OpPassManager &, const Target &, bool inHost)>;

} // namespace

/// `forGpu` says which targets the pipeline takes, if not all.
static void registerPipeline(StringRef name, StringRef description,
                             StringRef defaultTarget,
                             std::optional<bool> forGpu,
                             const PipelineBuilder &build) {
  auto add = [=](OpPassManager &manager, StringRef text,
                 function_ref<LogicalResult(const Twine &)> fail) {
    PipelineOptions options;
    if (failed(options.parseFromString(text)))
      return failure();
    llvm::Expected<const Target &> target = lookupTarget(
        options.target.hasValue() ? options.target : defaultTarget);
    if (!target)
      return fail(toString(target.takeError()));
    if (forGpu && *forGpu != target->isGpu())
      return fail(name + " needs a " + (*forGpu ? "GPU" : "CPU") +
                  " target, not " + target->name);
    build(manager, *target, options.inHost);
    return success();
  };
  registerPassPipeline(
      name, description, add,
      [](function_ref<void(const mlir::detail::PassOptions &)> visit) {
        visit(PipelineOptions());
      });
}

void qgemm::registerKernelDialects(DialectRegistry &registry) {
  registry
      .insert<QGemmDialect, tile::TileDialect, arith::ArithDialect,
              cf::ControlFlowDialect, func::FuncDialect, linalg::LinalgDialect,
              LLVM::LLVMDialect, math::MathDialect, scf::SCFDialect,
              tensor::TensorDialect, ub::UBDialect, vector::VectorDialect>();
  for (const tile::Backend *backend : getBackends())
    backend->registerDialects(registry);
}

void qgemm::registerDialects(DialectRegistry &registry) {
  registerKernelDialects(registry);
  registry.insert<bufferization::BufferizationDialect>();
  registerRaisedDialects(registry);
  registerTilingModels(registry);
  registerBufferizationModels(registry);
  registerTransformOps(registry);
}

static void registerAllPasses() {
  registerTransformsPasses();
  registerQGemmPasses();
  host::registerHostPasses();
  tile::registerTilePasses();
  pipelines::registerPipelinesPasses();
  for (const tile::Backend *backend : getBackends())
    backend->registerPasses();
  registerPass([] { return createSCFToControlFlowPass(); });

  registerPass([] { return createReconcileUnrealizedCastsPass(); });
  registerPipeline("qgemm-to-x86",
                   "Compile for a CPU, down to the LLVM dialect", "cpu", false,
                   buildCompilePipeline);
  registerPipeline("qgemm-to-nvvm", "Compile for a GPU, down to LLVM and NVVM",
                   "sm_90a", true, buildCompilePipeline);
  registerPipeline("qtile-to-tiles", "(internal) Stop at sequential tile loops",
                   "cpu", std::nullopt,
                   [](OpPassManager &manager, const Target &target, bool) {
                     buildTilePipeline(manager, target);
                   });
  registerPipeline("qtile-to-llvm", "(internal) Every pass for whole functions",
                   "cpu", std::nullopt,
                   [](OpPassManager &manager, const Target &target, bool) {
                     buildLoweringPipeline(manager, target);
                   });
}

void qgemm::registerPasses() {
  static std::once_flag once;
  std::call_once(once, registerAllPasses);
}
