// Marks loads in a matmul's K loop as in bounds, so that they need no masks. A
// CPU visits only the useful part of an edge tile, row by row and in whole
// vectors from a start that is in bounds, so most loads cannot leave their
// views.

#include "KOrder.h"
#include "Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_MARKINBOUNDS
#include "Passes.h.inc"

namespace {

/// Whether a visit of `span` that starts in bounds stays there.
bool divides(int64_t span, LoadOp load, unsigned axis) {
  std::optional<int64_t> size =
      getConstantIntValue(load.getPosition().view.getSizes()[axis]);
  return size && *size % span == 0;
}

/// The weights' padding only reaches accumulators that are not stored.
bool hasWholeVectors(LoadOp load, int64_t span) {
  IndexMap map = IndexMap::of(load, kRow);
  BlockAttr block = load.getBlockAttr();
  if (getShape(load)[kRow] == 1 || span == 1)
    return true;
  return map.step == 1 && map.origin % span == 0 &&
         (!block || block.getRows() == 1) &&
         (divides(span, load, kRow) ||
          load.getPosition().view.getLayout().getGranule(kRow) % span == 0);
}

/// Whether the last step is best summed whole, with zeros past the end of K. A
/// short step then has no loop. Its loads are still checked.
bool takesWholeSteps(scf::ForOp loop, DotOp dot) {
  constexpr int64_t kLongestUnrolled = 32;
  int64_t step = getShape(dot.getLhs())[kColumn];
  return step <= kLongestUnrolled && getKGranule(dot) == step &&
         !usesLookupTable(loop);
}

void markInBounds(scf::ForOp loop) {
  const Schedule &schedule = getSchedule(loop);
  int64_t span = getColumnsPerVector(schedule);
  if (schedule.copy == CopyMethod::Direct && span > 1)
    span *= countVectors(schedule, 1);
  DotOp dot = *loop.getOps<DotOp>().begin();
  LoadOp lhs = findData(dot.getLhs());
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  bool hasWholeSteps = end && *end % getKGranule(dot) == 0;

  for (auto load : loop.getOps<LoadOp>()) {
    // Only tables take the activations' rows by the vector.
    if (load.getRow() == lhs.getRow() ? !usesLookupTable(loop)
                                      : hasWholeVectors(load, span))
      load.setRowsInBounds(true);
    if (hasWholeSteps || getShape(load)[kColumn] == 1)
      load.setColumnsInBounds(true);
  }
  if (hasWholeSteps)
    for (auto mask : collect<MaskOp>(loop))
      replaceOp(mask, mask.getInput());
  if (takesWholeSteps(loop, dot))
    for (auto each : loop.getOps<DotOp>())
      each.getValidKMutable().clear();
}

struct MarkInBounds : impl::MarkInBoundsBase<MarkInBounds> {
  void runOnOperation() override {
    llvm::for_each(collectProductLoops(getOperation()), markInBounds);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
