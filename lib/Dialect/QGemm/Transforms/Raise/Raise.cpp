// qgemm-raise: finds quantized matmuls in upstream's dialects.

#include "Raise.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/QGemm/Transforms/Passes.h"

namespace mlir::qgemm {
#define GEN_PASS_DEF_RAISE
#include "qgemm/Dialect/QGemm/Transforms/Passes.h.inc"
} // namespace mlir::qgemm

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

void qgemm::raiseMatmuls(RewriterBase &rewriter, Operation *root) {
  raiseTosa(rewriter, root);
  raiseQuantCasts(rewriter, root);
  // Raising one erases only ops before it, and elementwise ones after it.
  SmallVector<linalg::LinalgOp> reductions;
  root->walk([&](linalg::LinalgOp op) {
    if (op.getNumReductionLoops() != 0 && !op->use_empty())
      reductions.push_back(op);
  });
  for (linalg::LinalgOp op : reductions)
    if (std::optional<Contraction> contraction = Contraction::match(op))
      raiseContraction(rewriter, *contraction);
}

void qgemm::registerRaisedDialects(DialectRegistry &registry) {
  registry.insert<quant::QuantDialect>();
  registerTosa(registry);
}

namespace {
struct RaisePass : qgemm::impl::RaiseBase<RaisePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    qgemm::raiseMatmuls(rewriter, getOperation());
  }
};
} // namespace
