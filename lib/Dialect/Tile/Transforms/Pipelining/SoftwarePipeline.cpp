// Software pipelining, for kernels whose warps both copy and compute. A
// prologue fills all stages but one, and each iteration then issues the copies
// of a later one.
//
//   for k { copy(k); use(k) }   =>   for k < stages - 1 { copy(k) }
//                                    for k { copy(k + stages - 1); use(k) }

#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/ProducerOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_SOFTWAREPIPELINE
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// `producers` are all those of one pipeline in one loop.
void runAhead(scf::ForOp loop, MutableArrayRef<ProducerOps> producers,
              int64_t distance) {
  Emitter b(loop);
  int64_t perStep = std::ssize(producers);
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
             [&] { producers[i].cloneAt(b, k); });
    }
  });

  for (int64_t i : llvm::seq(perStep)) {
    b.setInsertionPointAfter(producers[i].commit);
    Value later = getK(loop.getInductionVar(), (i + distance) / perStep);
    b.when(b.lt(later, end),
           [&] { producers[(i + distance) % perStep].cloneAt(b, later); });
  }
  for (ProducerOps &producer : producers)
    producer.erase();
}

void overlapCopies(PipelineOp pipeline) {
  auto distance = static_cast<int64_t>(pipeline.getStages()) - 1;
  for (auto loop : collect<scf::ForOp>(pipeline->getParentOp())) {
    std::vector<ProducerOps> producers = ProducerOps::findAll(loop);
    llvm::erase_if(producers, [&](ProducerOps &each) {
      return each.commit.getPipeline() != pipeline;
    });
    if (distance > 0 && !producers.empty())
      runAhead(loop, producers, distance);
  }
}

struct SoftwarePipeline : impl::SoftwarePipelineBase<SoftwarePipeline> {
  void runOnOperation() override {
    llvm::for_each(collect<PipelineOp>(getOperation()), overlapCopies);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
