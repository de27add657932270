// Moves the tile that a loop carries into a buffer. It is too large for a CPU's
// registers, and a store is what later becomes a loop.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_SPILLTILES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

LogicalResult spillTile(scf::ForOp loop) {
  if (llvm::none_of(loop.getResults(), isTile))
    return success();
  if (loop.getNumResults() != 1 || !loop->getParentOfType<KernelOp>())
    return loop.emitOpError("must carry one tile, inside a kernel");

  Emitter b(loop);
  auto type = cast<VectorType>(loop.getResult(0).getType());
  Scratch buffer{type.getElementType(), getShape(loop.getResult(0))};
  Place place = buffer.getPlace(b, buffer.allocate(b),
                                getUsefulSizes(b, loop, buffer.shape));
  b.make<StoreOp>(loop.getInitArgs().front(), place);

  b.loop(loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
         [&](Value position) {
           loop.getInductionVar().replaceAllUsesWith(position);
           loop.getRegionIterArg(0).replaceAllUsesWith(
               b.make<LoadOp>(place, buffer.shape));
           moveLoopBody(loop, b.getBlock());
           // Right after its definition, the memory that it reads is intact.
           OpBuilder::InsertionGuard guard(b);
           Value next = loop.getYieldedValues().front();
           b.setInsertionPointAfterValue(next);
           b.make<StoreOp>(next, place);
         });
  replaceOp(loop, b.make<LoadOp>(place, buffer.shape).getResult());
  return success();
}

struct SpillTiles : impl::SpillTilesBase<SpillTiles> {
  void runOnOperation() override {
    if (failed(rewriteEach<scf::ForOp>(getOperation(), spillTile)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
