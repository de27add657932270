// Where K is ragged, every load in a matmul's K loop is checked against its
// end. This leaves only the last few columns to that loop, and runs a copy
// before it that qgeneric-mark-in-bounds can free of checks.
//
//   for k in 0..1000 { dot }
//     =>
//   for k in 0..960 { dot }; for k in 960..1000 { dot }

#include "KOrder.h"
#include "Passes.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_PEELKLOOP
#include "Passes.h.inc"

namespace {

/// A shorter loop gains too little for the time that it takes to compile. With
/// buffers, only the copies into them have checks.
int64_t getShortestPeeled(const Schedule &schedule) {
  return schedule.copy == CopyMethod::Direct ? 64 : 192;
}

/// Whether a step's sum is corrected by the row sums of all of that step.
bool needsWholeSteps(scf::ForOp loop, DotOp dot) {
  return getElementTypeOrSelf(dot.getType()) !=
         getElementTypeOrSelf(loop.getResult(0));
}

/// Ends the row-major views of `loop` where it does, so that later passes see
/// rows of whole words.
void shortenViews(scf::ForOp loop, int64_t columns, int64_t shorter) {
  DenseMap<Value, Value> views;
  for (auto load : loop.getOps<LoadOp>()) {
    ViewOp view = load.getPosition().view;
    if (load.getBlockAttr() || !load.getWeights() ||
        getConstantIntValue(view.getColumns()) != columns ||
        view.getLayout().digits != Layout::rowMajor().digits)
      continue;
    Value &copy = views[view];
    if (!copy) {
      Emitter b(view);
      Value size = b.index(shorter);
      auto shortened = cast<ViewOp>(b.clone(*view));
      shortened.getColumnsMutable().assign(size);
      copy = shortened;
    }
    load->replaceUsesOfWith(view, copy);
  }
}

void peel(scf::ForOp loop) {
  DotOp dot = *loop.getOps<DotOp>().begin();
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  int64_t granule = getKGranule(dot), step = getSchedule(loop).tileK;
  if (!end || *end % granule == 0 || usesLookupTable(loop))
    return;
  int64_t split = *end - *end % (needsWholeSteps(loop, dot) ? step : granule);
  if (split < getShortestPeeled(getSchedule(loop)))
    return;

  Emitter b(loop);
  Value middle = b.index(split);
  auto first = cast<scf::ForOp>(b.clone(*loop));
  first.setUpperBound(middle);
  loop.setLowerBound(middle);
  loop.getInitArgsMutable().assign(first.getResults());
  shortenViews(first, *end, split);

  b.setInsertionPointToStart(first.getBody());
  Value valid = b.min(b.sub(middle, first.getInductionVar()), step);
  for (auto each : first.getOps<DotOp>()) {
    if (split % step == 0)
      each.getValidKMutable().clear();
    else
      each.getValidKMutable().assign(valid);
  }
}

struct PeelKLoop : impl::PeelKLoopBase<PeelKLoop> {
  void runOnOperation() override {
    llvm::for_each(collectProductLoops(getOperation()), peel);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
