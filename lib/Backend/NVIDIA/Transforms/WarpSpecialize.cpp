// Warp specialization. Moves the producer's half of each K loop to warps of its
// own. They get a copy of the loops over tiles and over K, so they run ahead as
// far as the pipeline lets them, even into the next tile.
//
//   qtile.warp_specialize warps [8, 2] {
//     for tiles { for k { consumer_wait; dot; consumer_release }; epilogue }
//   }, {
//     for tiles { for k { producer_acquire; copies; producer_commit } }
//   }

#include "../Schedule/Block.h"
#include "Passes.h"
#include "qgemm/Dialect/Tile/Transforms/ProducerOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_WARPSPECIALIZE
#include "Passes.h.inc"

namespace {

/// Moves a K loop's producer ops into a loop of their own.
void produce(Emitter &b, scf::ForOp steps, const IRMapping &mapping) {
  b.loop(mapping.lookupOrDefault(steps.getLowerBound()),
         mapping.lookupOrDefault(steps.getUpperBound()),
         mapping.lookupOrDefault(steps.getStep()), [&](Value k) {
           for (ProducerOps &producer : ProducerOps::findAll(steps)) {
             producer.cloneAt(b, k, mapping);
             producer.erase();
           }
         });
}

void specializeWarps(scf::ForOp tiles) {
  auto consumes = [](scf::ForOp steps) {
    return !ProducerOps::findAll(steps).empty();
  };
  if (!getSchedule(tiles).warpSpecialized ||
      !isa<KernelOp>(tiles->getParentOp()) ||
      llvm::none_of(tiles.getOps<scf::ForOp>(), consumes))
    return;

  Emitter b(tiles);
  const Schedule &schedule = getSchedule(tiles);
  SmallVector<int64_t> warps = {schedule.countConsumers() *
                                    getComputeThreads(schedule) / kWarpSize,
                                schedule.producerWarps};
  auto roles = b.make<WarpSpecializeOp>(b.getDenseI64ArrayAttr(warps), nullptr,
                                        warps.size());
  if (reallocatesRegisters(schedule))
    roles.setRegisters(ArrayRef<int64_t>{getRegisterLimit(schedule),
                                         getProducerRegisters(schedule)});
  b.setInsertionPointToStart(&roles.getRoles().back().emplaceBlock());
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
  Block &consumer = roles.getRoles().front().emplaceBlock();
  tiles->moveBefore(&consumer, consumer.end());
}

struct WarpSpecialize : impl::WarpSpecializeBase<WarpSpecialize> {
  void runOnOperation() override {
    llvm::for_each(collect<scf::ForOp>(getOperation()), specializeWarps);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
