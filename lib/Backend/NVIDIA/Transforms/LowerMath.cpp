// Computes `math.exp`, `log`, `tanh` and `erf` from the special-function unit's
// `ex2`, `lg2` and `rcp`, within the bounds that the dialect states.

#include "Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "qgemm/Dialect/Tile/Transforms/MathOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERMATH
#include "Passes.h.inc"

namespace {

Value exp2(Emitter &b, Value x) {
  return callOnEach(b, "llvm.nvvm.ex2.approx.ftz.f32", x);
}

Value expand(Emitter &b, math::ExpOp op) {
  return exp2(b, b.mul(op.getOperand(), llvm::numbers::log2e));
}

Value expand(Emitter &b, math::LogOp op) {
  return b.mul(callOnEach(b, "llvm.nvvm.lg2.approx.f", op.getOperand()),
               llvm::numbers::ln2);
}

/// 1 - 2 / (e^2x + 1).
Value expand(Emitter &b, math::TanhOp op) {
  Value x = op.getOperand();
  Value sum = b.add(exp2(b, b.mul(x, 2 * llvm::numbers::log2e)), 1.0);
  Value share = callOnEach(b, "llvm.nvvm.rcp.approx.ftz.f", sum);
  return b.make<vector::FMAOp>(share, b.constant(x.getType(), -2.0),
                               b.constant(x.getType(), 1.0));
}

/// 2^exponent erfc(|factor x|), as 2^p(|x|). p is a minimax fit of log2 erfc
/// that is within 6e-7 in the result. It falls without bound, so a large x
/// needs no clamp.
Value emitErfc(Emitter &b, Value x, double factor, double exponent) {
  constexpr std::array kCoefficients = {-0.002944157226, 0.02959004045,
                                        -0.1486656219, -0.9185093641,
                                        -1.627889037};
  Value magnitude = b.make<math::AbsFOp>(x), sum;
  for (auto [i, coefficient] : llvm::enumerate(kCoefficients)) {
    Value term = b.constant(
        x.getType(), coefficient * std::pow(factor, kCoefficients.size() - i));
    sum = sum ? b.make<vector::FMAOp>(sum, magnitude, term) : term;
  }
  return exp2(b, b.make<vector::FMAOp>(sum, magnitude,
                                       b.constant(x.getType(), exponent)));
}

Value expand(Emitter &b, math::ErfOp op) {
  Value x = op.getOperand();
  return b.make<math::CopySignOp>(
      b.sub(b.constant(x.getType(), 1.0), emitErfc(b, x, 1, 0)), x);
}

/// The other operand of the `Op` that makes `result`, if `operand` is one.
template <typename Op>
Value findOtherOperand(Value result, Value operand) {
  auto op = result ? result.getDefiningOp<Op>() : Op();
  if (op && op.getLhs() == operand)
    return op.getRhs();
  return op && op.getRhs() == operand ? op.getLhs() : Value();
}

bool isConstant(Value value, float number) {
  APFloat constant(0.0F);
  return value && matchPattern(value, m_ConstantFloat(&constant)) &&
         constant.isExactlyValue(number);
}

/// The result of the only op that uses `value`, or null.
Value getOnlyUse(Value value) {
  Operation *user = value && value.hasOneUse() ? *value.user_begin() : nullptr;
  return user && user->getNumResults() == 1 ? user->getResult(0) : Value();
}

/// GELU is h + h erf(x / sqrt 2), or h (1 + erf(x / sqrt 2)), with h = x / 2.
/// As x |(x > 0) - erfc(|x| / sqrt 2) / 2| it takes 9 instructions for 12.
void fuseGelu(math::ErfOp erf) {
  constexpr auto kFactor = static_cast<float>(1 / llvm::numbers::sqrt2);
  auto scaled = erf.getOperand().getDefiningOp<arith::MulFOp>();
  if (!scaled)
    return;
  Value x =
      isConstant(scaled.getRhs(), kFactor) ? scaled.getLhs() : scaled.getRhs();
  Value inner = getOnlyUse(erf), gelu = getOnlyUse(inner);
  Value half = findOtherOperand<arith::AddFOp>(gelu, inner);
  if (isConstant(findOtherOperand<arith::AddFOp>(inner, erf), 1))
    half = findOtherOperand<arith::MulFOp>(gelu, inner);
  else if (half != findOtherOperand<arith::MulFOp>(inner, erf))
    return;
  if (!isConstant(findOtherOperand<arith::MulFOp>(scaled, x), kFactor) ||
      !isConstant(findOtherOperand<arith::MulFOp>(half, x), 0.5))
    return;
  Emitter b(gelu.getDefiningOp());
  Value step = b.select(b.gt(x, 0.0), b.constant(x.getType(), 1.0), 0.0);
  Value share = b.make<math::AbsFOp>(b.sub(step, emitErfc(b, x, kFactor, -1)));
  replaceOp(gelu.getDefiningOp(), b.mul(x, share));
  inner.getDefiningOp()->erase();
  erf.erase();
}

struct LowerMath : impl::LowerMathBase<LowerMath> {
  void runOnOperation() override {
    if (failed(checkMathOnFragments(getOperation())))
      return signalPassFailure();
    llvm::for_each(collect<math::ErfOp>(getOperation()), fuseGelu);
    lowerEach<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp>(
        getOperation(),
        [](Emitter &b, auto op) { replaceOp(op, expand(b, op)); });
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
