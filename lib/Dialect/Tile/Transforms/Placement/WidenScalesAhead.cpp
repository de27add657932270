// A GPU copies whole, aligned words without waiting for them, and scales of 8
// or 16 bits may not lie so. Where the back end asks for it, a kernel ahead of
// the matmul writes them as f32, with neighbouring rows together.

#include "../Graph/DecodedOperand.h"
#include "ManyRowsBranch.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_WIDENSCALESAHEAD
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// `widened` has the grids that an earlier product shares with this one.
LogicalResult widenAhead(ManyRowsBranch &branch, ScaledDotOp dot,
                         const WidenedScales &wanted,
                         DenseMap<Value, Value> &widened) {
  auto [lhs, rhs] = dot.getProduct();
  for (Grid *scale : {wanted.lhs ? &lhs.scales[*wanted.lhs] : nullptr,
                      wanted.rhs ? &rhs.scales[*wanted.rhs] : nullptr}) {
    if (!scale)
      continue;
    Value &wide = widened[scale->values];
    Type f32 = Float32Type::get(dot.getContext());
    if (!wide) {
      ViewOp view = branch.allocateLike(getViewOf(scale->values), f32,
                                        Layout::rowMajor().transposed());
      if (!view)
        return failure();
      wide = branch.computeAhead(view, [&](Emitter &b) {
        return convert(b, readAgain(b, scale->values), f32);
      });
    }
    scale->values = wide;
  }
  dot.getLhsGridsMutable().assign(lhs.getGrids());
  dot.getRhsGridsMutable().assign(rhs.getGrids());
  if (wanted.rhs)
    dot->removeAttr(QGemmDialect::kBoundedScalesAttr);
  return success();
}

struct WidenScalesAhead : impl::WidenScalesAheadBase<WidenScalesAhead> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    auto rewrite = [&](ManyRowsBranch &branch,
                       const Workload &work) -> std::optional<int64_t> {
      std::optional<WidenedScales> wanted =
          target->backend->chooseWidenedScales(work, *target);
      DenseMap<Value, Value> widened;
      if (!wanted || failed(rewriteEach<ScaledDotOp>(
                         branch.getProduct(), [&](ScaledDotOp dot) {
                           return widenAhead(branch, dot, *wanted, widened);
                         })))
        return std::nullopt;
      return wanted->aboveRows;
    };
    ManyRowsBranch::tryOnEach(getOperation(), *target, rewrite);
  }
};

} // namespace
} // namespace mlir::qgemm::tile
