// Replaces `math.exp`, `log`, `tanh` and `erf` by upstream's polynomials, and
// `math.rsqrt` by a division, within the bounds that the dialect states. A back
// end with instructions for them lowers them before this pass. `math.sin` and
// `cos` are reduced in f64, since rotary embeddings have angles of millions.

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

/// sin(pi (x / pi + shift)), where the whole half turns only give the sign.
Value expandSine(Emitter &b, Value x, double shift) {
  // Adding this rounds to an integer, which the low bits then hold.
  constexpr double kRounder = 0x1.8p52;
  constexpr int kDegree = 13;
  Value turns =
      b.add(b.mul(b.make<arith::ExtFOp>(withElement(x, b.getF64Type()), x),
                  llvm::numbers::inv_pi),
            shift);
  // A larger number has no fraction, and an infinity becomes NaN.
  turns = b.select(b.lt(b.make<math::AbsFOp>(turns), 0x1p51), turns,
                   b.sub(turns, turns));
  Value rounded = b.add(turns, kRounder);
  Value rest = b.make<arith::TruncFOp>(x.getType(),
                                       b.sub(turns, b.sub(rounded, kRounder)));
  Value angle = b.mul(rest, llvm::numbers::pi), square = b.mul(angle, angle);
  Value sum = b.constant(x.getType(), 1.0);
  for (int power = kDegree; power > 1; power -= 2)
    sum = b.add(b.mul(b.mul(square, -1.0 / (power * (power - 1))), sum), 1.0);
  Value sign =
      b.shl(b.zext(b.bitcast(rounded, b.getI64Type()), b.getI32Type()), 31);
  return b.bitcast(b.bitXor(b.bitcast(b.mul(angle, sum), b.getI32Type()), sign),
                   b.getF32Type());
}

Value expand(Emitter &b, math::SinOp op) {
  return expandSine(b, op.getOperand(), 0);
}

Value expand(Emitter &b, math::CosOp op) {
  return expandSine(b, op.getOperand(), 0.5);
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
    lowerEach<math::RsqrtOp, math::SinOp, math::CosOp>(
        module, [](Emitter &b, auto op) { replaceOp(op, expand(b, op)); });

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
