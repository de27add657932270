// Where the same threads fill a ring and use it, moves the filling ahead: all
// slots but one are filled before the loop, and each use fills one more.

#include "Filling.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PIPELINE
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// `fillings` are all those of one ring in one loop.
void runAhead(scf::ForOp loop, MutableArrayRef<Filling> fillings,
              int64_t distance) {
  Emitter b(loop);
  int64_t perStep = std::ssize(fillings);
  Value first = loop.getLowerBound(), end = loop.getUpperBound(),
        step = loop.getStep();
  auto getK = [&](Value from, int64_t steps) {
    return b.add(from, b.mul(step, steps));
  };
  Value warm =
      b.min(getK(first, llvm::divideCeilSigned(distance, perStep)), end);
  b.loop(first, warm, step, [&](Value k) {
    for (int64_t i : llvm::seq(perStep)) {
      bool isAlways = distance % perStep == 0 || i < distance % perStep;
      b.when(isAlways ? b.boolean(true)
                      : b.lt(k, getK(first, distance / perStep)),
             [&] { fillings[i].cloneAt(b, k); });
    }
  });

  for (int64_t i : llvm::seq(perStep)) {
    b.setInsertionPointAfter(fillings[i].commit);
    Value later = getK(loop.getInductionVar(), (i + distance) / perStep);
    b.when(b.lt(later, end),
           [&] { fillings[(i + distance) % perStep].cloneAt(b, later); });
  }
  for (Filling &filling : fillings)
    filling.erase();
}

void pipeline(RingOp ring) {
  auto distance = static_cast<int64_t>(ring.getSlots()) - 1;
  for (auto loop : collect<scf::ForOp>(ring->getParentOp())) {
    std::vector<Filling> fillings = Filling::findAll(loop);
    llvm::erase_if(
        fillings, [&](Filling &each) { return each.commit.getRing() != ring; });
    if (distance > 0 && !fillings.empty())
      runAhead(loop, fillings, distance);
  }
}

struct Pipeline : impl::PipelineBase<Pipeline> {
  void runOnOperation() override {
    llvm::for_each(collect<RingOp>(getOperation()), pipeline);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
