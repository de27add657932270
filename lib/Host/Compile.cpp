// The pass behind --qgemm-to-x86 and --qgemm-to-nvvm. It holds the kernels'
// pipeline back from whatever belongs to a host.

#include "mlir/Pass/PassManager.h"
#include "qgemm/Dialect/QGemm/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Host/Passes.h"
#include "qgemm/Pipelines/Stages.h"
#include "qgemm/Support/CheckLimits.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_COMPILE
#include "qgemm/Host/Passes.h.inc"

namespace {

struct Stages {
  explicit Stages(const Target &target) {
    outline.addPass(createOutlineRegions());
    (target.isGpu() ? buildToNVVMPipeline : buildToX86Pipeline)(lower, target);
    link.addPass(createLinkRegions({target.name.str()}));
    // What no kernel took, such as the packing of a narrow argument.
    link.addPass(createDecompose());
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
    if (!inHost && standsAlone(module))
      return lower(module, stages);
    if (failed(runPipeline(stages.outline, module)))
      return failure();
    for (auto nested : tile::collect<ModuleOp>(module))
      if (nested.getName() == kRegionsModule && failed(lower(nested, stages)))
        return failure();
    return runPipeline(stages.link, module);
  }

  void runOnOperation() override {
    const Target *machine = tile::findTarget(getOperation(), target);
    if (!machine || failed(compile(getOperation(), Stages(*machine))))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::host

void mlir::qgemm::buildCompilePipeline(OpPassManager &manager,
                                       const Target &target, bool inHost) {
  manager.addPass(host::createCompile({target.name.str(), inHost}));
}
