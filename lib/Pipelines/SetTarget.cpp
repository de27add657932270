// Turns a target's name into the attribute that the later passes read, so that
// none of them depends on the list of back ends.
//
//   module attributes {qtile.target = #qx86.target<"avx2">}

#include "Passes.h"
#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Target/Target.h"

namespace mlir::qgemm::pipelines {
#define GEN_PASS_DEF_SETTARGET
#include "Passes.h.inc"

namespace {

struct SetTarget : impl::SetTargetBase<SetTarget> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    if (llvm::Expected<const Target &> found = lookupTarget(target))
      found->backend->registerDialects(registry);
    else
      consumeError(found.takeError());
  }

  void runOnOperation() override {
    llvm::Expected<const Target &> found = lookupTarget(target);
    if (!found) {
      emitError(getOperation().getLoc(), toString(found.takeError()));
      return signalPassFailure();
    }
    getOperation()->setAttr(
        kTargetAttr, found->backend->getTargetAttr(&getContext(), *found));
  }
};

} // namespace
} // namespace mlir::qgemm::pipelines
