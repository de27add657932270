// Writes transcendental functions as vector arithmetic, within the dialect's
// bounds: by upstream's polynomials on a CPU, and by the special-function unit
// on a GPU.

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_EXPANDMATH
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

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

Value expand(Emitter &b, math::RsqrtOp op) {
  return b.div(b.constant(op.getType(), 1.0),
               b.make<math::SqrtOp>(op.getOperand()));
}

template <typename... Ops>
void expandEach(Operation *root) {
  (llvm::for_each(collect<Ops>(root),
                  [](Ops op) {
                    Emitter b(op);
                    replaceOp(op, expand(b, op));
                  }),
   ...);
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
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *machine = findTarget(module, target);
    if (!machine)
      return signalPassFailure();
    expandEach<math::RsqrtOp>(module);
    if (machine->isGpu())
      return expandEach<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp>(
          module);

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
