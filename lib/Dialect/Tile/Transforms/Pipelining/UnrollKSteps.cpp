// A partial accumulator may cover less of K than a pipeline stage holds, for
// example with scales in blocks of 32. This unrolls the K loop, whose step is
// the schedule's `step`, until an iteration covers the tile's K.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_UNROLLKSTEPS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void unrollKSteps(scf::ForOp loop) {
  const Schedule &schedule = getSchedule(loop);
  int64_t step = schedule.getStep();
  if (loop.getOps<DotOp>().empty() || step == schedule.tileK ||
      getConstantIntValue(loop.getStep()) != step)
    return;
  // The loads are checked against the end of a whole stage already.
  Emitter b(loop);
  replaceOp(
      loop,
      b.loop(loop.getLowerBound(), loop.getUpperBound(), schedule.tileK,
             loop.getInitArgs(), [&](Value k, ValueRange carried) {
               SmallVector<Value> accumulators(carried);
               for (int64_t offset = 0; offset < schedule.tileK;
                    offset += step) {
                 IRMapping mapping;
                 mapping.map(loop.getInductionVar(), b.add(k, offset));
                 mapping.map(loop.getRegionIterArgs(), accumulators);
                 for (Operation &op : loop.getBody()->without_terminator())
                   b.clone(op, mapping);
                 accumulators = llvm::map_to_vector(
                     loop.getYieldedValues(),
                     [&](Value sum) { return mapping.lookupOrDefault(sum); });
               }
               return accumulators;
             }));
}

struct UnrollKSteps : impl::UnrollKStepsBase<UnrollKSteps> {
  void runOnOperation() override {
    llvm::for_each(collect<scf::ForOp>(getOperation()), unrollKSteps);
  }
};

} // namespace
} // namespace mlir::qgemm::tile
