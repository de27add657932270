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

/// Moves a K loop's fillings into a loop of their own.
void produce(Emitter &b, scf::ForOp steps, const IRMapping &mapping) {
  b.loop(mapping.lookupOrDefault(steps.getLowerBound()),
         mapping.lookupOrDefault(steps.getUpperBound()),
         mapping.lookupOrDefault(steps.getStep()), [&](Value k) {
           for (Filling &filling : Filling::findAll(steps)) {
             filling.cloneAt(b, k, mapping);
             filling.erase();
           }
         });
}

void splitRoles(scf::ForOp tiles) {
  auto consumes = [](scf::ForOp steps) {
    return !Filling::findAll(steps).empty();
  };
  if (!getPlanAround(tiles).splitRoles ||
      !isa<KernelOp>(tiles->getParentOp()) ||
      llvm::none_of(tiles.getOps<scf::ForOp>(), consumes))
    return;

  Emitter b(tiles);
  auto roles = b.make<RolesOp>();
  b.setInsertionPointToStart(&roles.getProducer().emplaceBlock());
  b.loop(tiles.getLowerBound(), tiles.getUpperBound(), tiles.getStep(),
         [&](Value task) {
           IRMapping mapping;
           mapping.map(tiles.getInductionVar(), task);
           for (Operation &op : tiles.getBody()->without_terminator()) {
             auto steps = dyn_cast<scf::ForOp>(op);
             if (steps && consumes(steps))
               produce(b, steps, mapping);
             else if (isMemoryEffectFree(&op) &&
                      llvm::none_of(op.getResults(), isTile))
               b.clone(op, mapping);
           }
         });
  Block &consumer = roles.getConsumer().emplaceBlock();
  tiles->moveBefore(&consumer, consumer.end());
}

struct SplitRoles : impl::SplitRolesBase<SplitRoles> {
  void runOnOperation() override {
    llvm::for_each(collect<scf::ForOp>(getOperation()), splitRoles);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
