// Where the same threads fill a ring and use it, moves the filling ahead: all
// slots but one are filled before the loop, and each step fills one more.

#include "Filling.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PIPELINE
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void runAhead(CommitOp commit) {
  std::optional<Filling> filling = Filling::of(commit);
  auto ring = commit.getRing().getDefiningOp<RingOp>();
  if (!filling || !ring || ring.getSlots() < 2)
    return;
  scf::ForOp loop = filling->loop;
  Emitter b(loop);
  Value first = loop.getLowerBound(), end = loop.getUpperBound();
  Value distance = b.mul(loop.getStep(), ring.getSlots() - 1);
  b.loop(first, b.min(b.add(first, distance), end), loop.getStep(),
         [&](Value k) { filling->cloneAt(b, k); });

  b.setInsertionPointAfter(commit);
  Value later = b.add(loop.getInductionVar(), distance);
  b.when(b.lt(later, end), [&] { filling->cloneAt(b, later); });
  filling->erase();
}

struct Pipeline : impl::PipelineBase<Pipeline> {
  void runOnOperation() override {
    llvm::for_each(collect<CommitOp>(getOperation()), runAhead);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
