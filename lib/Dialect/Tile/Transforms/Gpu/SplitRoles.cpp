// Gives the filling of a ring to warps of its own. They get a copy of the loops
// over tiles and over K, so they run ahead as far as the ring lets them, even
// into the next tile.

#include "Filling.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_SPLITROLES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

LogicalResult splitRoles(CommitOp commit) {
  std::optional<Filling> filling = Filling::of(commit);
  if (!filling || !getPlanAround(commit).splitRoles)
    return success();
  scf::ForOp steps = filling->loop;
  auto tiles = dyn_cast<scf::ForOp>(steps->getParentOp());
  if (!tiles || !isa<KernelOp>(tiles->getParentOp()))
    return steps.emitOpError("must be in a kernel's loop over tasks");

  Emitter b(tiles);
  auto roles = b.make<RolesOp>();
  b.setInsertionPointToStart(&roles.getProducer().emplaceBlock());
  b.loop(tiles.getLowerBound(), tiles.getUpperBound(), tiles.getStep(),
         [&](Value task) {
           IRMapping mapping;
           mapping.map(tiles.getInductionVar(), task);
           for (Operation &op : llvm::make_range(tiles.getBody()->begin(),
                                                 steps->getIterator()))
             if (isMemoryEffectFree(&op))
               b.clone(op, mapping);
           b.loop(mapping.lookupOrDefault(steps.getLowerBound()),
                  mapping.lookupOrDefault(steps.getUpperBound()),
                  mapping.lookupOrDefault(steps.getStep()),
                  [&](Value k) { filling->cloneAt(b, k, mapping); });
         });
  filling->erase();
  Block &consumer = roles.getConsumer().emplaceBlock();
  tiles->moveBefore(&consumer, consumer.end());
  return success();
}

struct SplitRoles : impl::SplitRolesBase<SplitRoles> {
  void runOnOperation() override {
    if (failed(rewriteEach<CommitOp>(getOperation(), splitRoles)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
