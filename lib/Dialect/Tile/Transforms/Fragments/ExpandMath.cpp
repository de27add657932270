// Replaces `math.exp`, `log`, `tanh` and `erf` by upstream's polynomials, and
// `math.rsqrt` by a division, within the bounds that the dialect states. A back
// end with instructions for them lowers them before this pass.

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qgemm/Dialect/Tile/Transforms/MathOps.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_EXPANDMATH
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

Value expand(Emitter &b, math::RsqrtOp op) {
  return b.div(b.constant(op.getType(), 1.0),
               b.make<math::SqrtOp>(op.getOperand()));
}

/// Upstream's logarithm takes a subnormal for the smallest normal number.
void normalizeOperand(math::LogOp op) {
  constexpr double kPower = 24;
  Emitter b(op);
  Value x = op.getOperand(), isTiny = b.lt(x, 0x1p-126);
  op.setOperand(b.select(isTiny, b.mul(x, std::exp2(kPower)), x));
  b.setInsertionPointAfter(op);
  Value excess = b.select(
      isTiny, b.constant(x.getType(), kPower * llvm::numbers::ln2), 0.0);
  auto corrected = b.make<arith::SubFOp>(op, excess);
  op.getResult().replaceAllUsesExcept(corrected, corrected);
}

struct ExpandMath : impl::ExpandMathBase<ExpandMath> {

  void runOnOperation() override {
    if (failed(checkMathOnFragments(getOperation())))
      return signalPassFailure();
    ModuleOp module = getOperation();
    lowerEach<math::RsqrtOp>(module, [](Emitter &b, math::RsqrtOp op) {
      replaceOp(op, expand(b, op));
    });

    llvm::for_each(collect<math::LogOp>(module), normalizeOperand);
    SmallVector<Operation *> ops;
    module.walk([&](Operation *op) {
      if (isa<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp>(op))
        ops.push_back(op);
    });
    RewritePatternSet patterns(&getContext());
    populateMathPolynomialApproximationPatterns(patterns,
                                                [](StringRef) { return true; });
    (void)applyOpPatternsGreedily(ops, std::move(patterns),
                                  GreedyRewriteConfig().setStrictness(
                                      GreedyRewriteStrictness::ExistingOps));
  }
};

} // namespace
} // namespace mlir::qgemm::tile
