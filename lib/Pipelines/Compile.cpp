// The pass behind --qgemm-to-x86 and --qgemm-to-nvvm. It holds the kernels'
// pipeline back from whatever belongs to a host.

#include "Passes.h"
#include "mlir/Pass/PassManager.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Pipelines/Stages.h"
#include "qgemm/Support/CheckLimits.h"

namespace mlir::qgemm::pipelines {
#define GEN_PASS_DEF_COMPILE
#include "Passes.h.inc"

namespace {

struct Stages {
  explicit Stages(const Target &target) {
    buildOutlinePipeline(outline, target);
    buildLoweringPipeline(lower, target);
    buildLinkPipeline(link);
  }

  OpPassManager outline{ModuleOp::getOperationName()};
  OpPassManager lower{ModuleOp::getOperationName()};
  OpPassManager link{ModuleOp::getOperationName()};
};

struct Compile : impl::CompileBase<Compile> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    llvm::Expected<const Target &> machine = lookupTarget(target);
    if (!machine)
      return consumeError(machine.takeError());
    Stages stages(*machine);
    for (OpPassManager *stage : {&stages.outline, &stages.lower, &stages.link})
      stage->getDependentDialects(registry);
  }

  LogicalResult lower(ModuleOp module, Stages &stages) {
    if (failed(tile::rewriteEach<func::FuncOp>(module, checkFunctionSize)))
      return failure();
    return runPipeline(stages.lower, module);
  }

  LogicalResult compile(ModuleOp module, Stages stages) {
    if (!inHost && host::standsAlone(module))
      return lower(module, stages);
    if (failed(runPipeline(stages.outline, module)))
      return failure();
    for (auto nested : tile::collect<ModuleOp>(module))
      if (nested.getName() == host::kRegionsModule &&
          failed(lower(nested, stages)))
        return failure();
    return runPipeline(stages.link, module);
  }

  void runOnOperation() override {
    llvm::Expected<const Target &> machine = lookupTarget(target);
    if (!machine) {
      emitError(getOperation().getLoc(), toString(machine.takeError()));
      return signalPassFailure();
    }
    if (failed(compile(getOperation(), Stages(*machine))))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::pipelines

void mlir::qgemm::buildCompilePipeline(OpPassManager &manager,
                                       const Target &target, bool inHost) {
  manager.addPass(pipelines::createCompile({target.name.str(), inHost}));
}
