// Computes `math.exp`, `log`, `tanh` and `erf` from the special-function unit's
// `ex2`, `lg2` and `rcp`, within the bounds that the dialect states.

#include "Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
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

/// 1 - 2^p(|x|), with p a minimax fit of log2 erfc that is within 6e-7 in the
/// result. It falls without bound, so a large x needs no clamp.
Value expand(Emitter &b, math::ErfOp op) {
  constexpr double kCoefficients[] = {-0.002944157226, 0.02959004045,
                                      -0.1486656219, -0.9185093641,
                                      -1.627889037};
  Value x = op.getOperand(), magnitude = b.make<math::AbsFOp>(x);
  Value sum = b.constant(x.getType(), kCoefficients[0]);
  for (double coefficient : llvm::drop_begin(kCoefficients))
    sum = b.make<vector::FMAOp>(sum, magnitude,
                                b.constant(x.getType(), coefficient));
  Value tail = exp2(b, b.mul(sum, magnitude));
  return b.make<math::CopySignOp>(b.sub(b.constant(x.getType(), 1.0), tail), x);
}

struct LowerMath : impl::LowerMathBase<LowerMath> {
  void runOnOperation() override {
    if (failed(checkMathOnFragments(getOperation())))
      return signalPassFailure();
    lowerEach<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp>(
        getOperation(),
        [](Emitter &b, auto op) { replaceOp(op, expand(b, op)); });
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
