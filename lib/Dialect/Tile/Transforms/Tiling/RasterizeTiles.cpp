// Replaces a kernel's `scf.forall` over rows and columns by a loop over tile
// numbers, which threads or blocks share out through `qtile.task_range`. Tiles
// are numbered band by band, so that neighbours share operands in cache.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_RASTERIZETILES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

LogicalResult rasterizeTiles(scf::ForallOp tiles) {
  auto kernel = dyn_cast<KernelOp>(tiles->getParentOp());
  if (!kernel || tiles.getRank() != 2)
    return tiles.emitOpError("must be a kernel's loop over rows and columns");
  const Schedule &schedule = getSchedule(kernel);
  Emitter b(kernel);
  SmallVector<Value> sizes = tiles.getUpperBound(b);
  // Where only the kernel knows its rows, the host counts the most there can
  // be.
  auto padded = sizes[kRow].getParentBlock() == kernel.getBody()
                    ? sizes[kRow].getDefiningOp<PaddedRowsOp>()
                    : nullptr;
  Value down =
      b.ceilDiv(padded ? padded.getBound() : sizes[kRow], schedule.tile[kRow]);
  // The blocks of a cluster take neighbours in one row of tiles.
  Value across = b.roundUp(b.ceilDiv(sizes[kColumn], schedule.tile[kColumn]),
                           schedule.cluster);
  kernel.getTasksMutable().assign(b.mul(down, across));

  b.setInsertionPoint(tiles);
  auto range = b.make<TaskRangeOp>();
  Value end = range.getEnd();
  if (padded) {
    down = b.div(padded, schedule.tile[kRow]);
    end = b.min(end, b.mul(down, across));
  }
  // On a GPU, neighbours do best to share their weights. Tall tiles and
  // clusters share their activations, as must tiles that may be in different
  // groups.
  constexpr int64_t kTall = 160;
  bool sharesWeights = schedule.isForGpu() && schedule.tile[kRow] < kTall &&
                       schedule.cluster == 1 && !padded;
  unsigned thin = sharesWeights ? kRow : kColumn;
  Position counts = {down, across};
  b.loop(range.getFirst(), end, range.getStep(), [&](Value task) {
    // With one band, the divisions below are by a constant.
    bool isOneBand =
        getConstantIntValue(counts[thin]).value_or(INT64_MAX) <= schedule.band;
    Value bandSize = b.mul(counts[1 - thin], schedule.band);
    Value first =
        isOneBand ? b.index(0) : b.mul(b.div(task, bandSize), schedule.band);
    Value width = b.min(b.sub(counts[thin], first), schedule.band);
    Value within = isOneBand ? task : b.rem(task, bandSize);
    Position tile;
    tile[1 - thin] = b.div(within, width);
    tile[thin] = b.add(first, b.rem(within, width));
    for (unsigned axis : {kRow, kColumn})
      tiles.getInductionVar(axis).replaceAllUsesWith(
          b.mul(tile[axis], schedule.tile[axis]));
    moveLoopBody(tiles, b.getBlock());
  });
  tiles.erase();
  return success();
}

struct RasterizeTiles : impl::RasterizeTilesBase<RasterizeTiles> {
  void runOnOperation() override {
    if (failed(rewriteEach<scf::ForallOp>(getOperation(), rasterizeTiles)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
