// Unrolls the loop that issues the MMAs by the schedule's `unroll`. The wait
// for the next stage can then overlap the promotion of this one's accumulators.

#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_UNROLLMAINLOOP
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

struct UnrollMainloop : impl::UnrollMainloopBase<UnrollMainloop> {
  void runOnOperation() override {
    // A loop that is left with one iteration dissolves into the one around it.
    auto loops = llvm::filter_to_vector(
        collect<scf::ForOp>(getOperation()),
        [](scf::ForOp loop) { // Upstream would erase a loop that never runs,
                              // and with it one side of
          // the pipeline.
          std::optional<APInt> trips = loop.getStaticTripCount();
          return !loop.getOps<MmaOp>().empty() && !(trips && trips->isZero());
        });
    for (scf::ForOp loop : loops)
      if (int64_t count = getSchedule(loop).unroll; count > 1)
        (void)loopUnrollByFactor(loop, count);
  }
};

} // namespace
} // namespace mlir::qgemm::tile
