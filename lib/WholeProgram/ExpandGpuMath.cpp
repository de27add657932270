// A GPU's kernel has no library to call. So this expands each math function in
// one, mostly into upstream's polynomials in f32, and refuses what is left.

#include "Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_EXPANDGPUMATH
#include "Passes.h.inc"

namespace {

/// Whether LLVM would make a call of it, or get it wrong.
bool needsExpansion(Operation *op) {
  return isa<arith::RemFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) &&
          !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
               math::CountLeadingZerosOp, math::CountTrailingZerosOp,
               math::CtPopOp, math::FloorOp, math::FmaOp, math::IsFiniteOp,
               math::IsInfOp, math::IsNaNOp, math::IsNormalOp,
               math::RoundEvenOp, math::RoundOp, math::RsqrtOp, math::SqrtOp,
               math::TruncOp>(op));
}

LogicalResult promoteToF32(Operation *op) {
  if (!needsExpansion(op) || op->getResult(0).getType().isF32())
    return success();
  Value result = op->getResult(0);
  auto type = dyn_cast<FloatType>(result.getType());
  if (!type || type.getWidth() > 32)
    return op->emitOpError()
           << "cannot be computed in " << result.getType() << " on a GPU";
  Emitter b(op);
  for (OpOperand &operand : op->getOpOperands())
    if (operand.get().getType() == type)
      operand.set(b.make<arith::ExtFOp>(b.getF32Type(), operand.get()));
  result.setType(b.getF32Type());
  b.setInsertionPointAfter(op);
  auto narrow = b.make<arith::TruncFOp>(type, result);
  result.replaceAllUsesExcept(narrow, narrow);
  return success();
}

/// Upstream's has no signs or special cases.
Value expand(Emitter &b, math::PowFOp op) {
  Value x = op.getLhs(), y = op.getRhs(), magnitude = b.make<math::AbsFOp>(x);
  auto isWhole = [&](Value each) {
    return b.eq(b.make<math::FloorOp>(each), each);
  };
  Value power = b.make<math::ExpOp>(b.mul(y, b.make<math::LogOp>(magnitude)));
  power = b.select(b.bitOr(b.eq(magnitude, 1.0), b.eq(y, 0.0)), 1.0, power);
  Value withSign = b.select(isWhole(b.mul(y, 0.5)), power,
                            b.make<math::CopySignOp>(power, x));
  Value isNegative = b.bitAnd(b.lt(x, 0.0), b.gt(x, -HUGE_VAL));
  return b.select(isWhole(y), withSign,
                  b.select(isNegative, std::nan(""), power));
}

/// Upstream's gives NaN for two zeros.
Value expand(Emitter &b, math::Atan2Op op) {
  Value y = b.make<math::AbsFOp>(op.getLhs()),
        x = b.make<math::AbsFOp>(op.getRhs());
  Value ratio = b.select(b.eq(y, x), 1.0, b.div(y, x));
  Value angle =
      b.make<math::AtanOp>(b.select(b.eq(b.add(x, y), 0.0), 0.0, ratio));
  Value isLeft = b.lt(b.bitcast(op.getRhs(), b.getI32Type()), 0);
  Value pi = b.constant(op.getType(), llvm::numbers::pi);
  return b.make<math::CopySignOp>(b.select(isLeft, b.sub(pi, angle), angle),
                                  op.getLhs());
}

/// Upstream's formula cancels below zero.
Value expand(Emitter &b, math::AsinhOp op) {
  Value x = op.getOperand();
  return b.make<math::CopySignOp>(
      b.make<math::AsinhOp>(b.make<math::AbsFOp>(x)), x);
}

Value expand(Emitter &b, math::Log2Op op) {
  constexpr double kPower = 24;
  Value x = op.getOperand(), isTiny = b.lt(x, 0x1p-126);
  // Upstream's polynomial takes a subnormal for the smallest normal number.
  Value normal = b.select(isTiny, b.mul(x, std::exp2(kPower)), x);
  Value result = b.make<math::Log2Op>(normal);
  return b.select(isTiny, b.sub(result, kPower), result);
}

Value expand(Emitter &b, math::LogOp op) {
  return b.mul(b.make<math::Log2Op>(op.getOperand()), llvm::numbers::ln2);
}

Value expand(Emitter &b, math::Log10Op op) {
  return b.mul(b.make<math::Log2Op>(op.getOperand()),
               llvm::numbers::ln2 / llvm::numbers::ln10);
}

/// Upstream takes whole turns away in f32, which loses the large angles of a
/// rotary embedding.
template <typename Op>
  requires llvm::is_one_of<Op, math::SinOp, math::CosOp>::value
Value expand(Emitter &b, Op op) {
  constexpr double kTurn = 2 * llvm::numbers::pi;
  Value turns =
      b.mul(b.make<arith::ExtFOp>(b.getF64Type(), op.getOperand()), 1 / kTurn);
  Value rest = b.mul(b.sub(turns, b.make<math::RoundEvenOp>(turns)), kTurn);
  return b.make<Op>(b.make<arith::TruncFOp>(op.getType(), rest));
}

struct ExpandGpuMath : impl::ExpandGpuMathBase<ExpandGpuMath> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet first(context), second(context), third(context);
    populateMathAlgebraicSimplificationPatterns(first);
    math::populateExpansionPatterns(first, {"fpowi", "clampf"});
    math::populateExpansionPatterns(
        second, {"sinh", "cosh", "tan", "asinh", "acosh", "atanh", "exp2"});
    populateMathPolynomialApproximationPatterns(third,
                                                [](StringRef) { return true; });
    exact = std::move(first);
    identities = std::move(second);
    polynomials = std::move(third);
    return success();
  }

  LogicalResult expandIn(func::FuncOp kernel) {
    (void)applyPatternsGreedily(kernel, exact);
    if (failed(tile::rewriteEach<Operation *>(kernel, promoteToF32)))
      return failure();
    auto replace = [](Emitter &b, auto op) {
      tile::replaceOp(op, expand(b, op));
    };
    tile::lowerEach<math::AsinhOp, math::Atan2Op>(kernel, replace);
    (void)applyPatternsGreedily(kernel, identities);
    tile::lowerEach<math::PowFOp, math::LogOp, math::Log10Op, math::Log2Op,
                    math::SinOp, math::CosOp>(kernel, replace);
    (void)applyPatternsGreedily(kernel, polynomials);
    return tile::rewriteEach<Operation *>(kernel, [](Operation *op) {
      return needsExpansion(op) ? op->emitOpError("cannot be computed on a GPU")
                                : success();
    });
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isOnGpu(function) && failed(expandIn(function)))
        return signalPassFailure();
  }

  FrozenRewritePatternSet exact, identities, polynomials;
};

} // namespace
} // namespace mlir::qgemm::whole
