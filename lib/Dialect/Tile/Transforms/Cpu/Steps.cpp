#include "Steps.h"

#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Schedule/Packing.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

/// The most weights in a word, and what every K step is a multiple of.
static constexpr int64_t kLongestWord = 16;

Steps Steps::of(DotOp dot) {
  Steps steps{dot.getInstruction().getInfo().depth, 1, 1};
  ViewOp view = findData(dot.getRhs()).getPlace().view;
  Layout layout = view.getLayout();
  if (view.getScratch()) {
    if (steps.depth > 1)
      steps.stride = layout.digits.back().step;
  } else if (std::optional<Layout> word =
                 getWordOrder(layout, view.getBits())) {
    int64_t perWord = word->size();
    steps.perRead = getPanelRows(layout) ? perWord
                                         : std::min(kWordsPerChunk * perWord,
                                                    getDepthGranule(dot));
    if (steps.depth > 1 && perWord >= steps.depth)
      steps.stride = word->at(perWord / steps.depth)[kColumn];
    if (steps.getPeriod() > std::max(perWord, steps.depth))
      steps.stride = 1;
  }
  return steps;
}

Layout Steps::getFragment(int64_t rows) const {
  Layout fragment = Layout::rectangle({rows, depth});
  if (depth > 1)
    fragment.digits.back().step = stride;
  return fragment;
}

Layout Steps::getStorage(int64_t rows) const {
  Layout storage{{{kRow, rows}, {kColumn, getPeriod()}}};
  if (stride > 1)
    storage.digits.push_back({kColumn, 1, stride});
  llvm::append_range(storage.digits, getFragment(rows).digits);
  return rows == 1 && stride == 1 ? Layout::rowMajor() : storage;
}

LoadOp tile::findData(Value operand) {
  // Decoding has the data as the first operand of each op.
  while (!operand.getDefiningOp<LoadOp>())
    operand = operand.getDefiningOp()->getOperand(0);
  return operand.getDefiningOp<LoadOp>();
}

int64_t tile::getDepthGranule(DotOp dot) {
  constexpr int64_t kCacheLine = 64;
  int64_t granule = std::gcd(getShape(dot.getLhs())[kColumn], kCacheLine);
  // Not the activations' size: once they are in a buffer, that is no longer K.
  std::optional<int64_t> size =
      getConstantIntValue(findData(dot.getRhs()).getPlace().view.getColumns());
  return size && *size % kLongestWord == 0 ? std::gcd(granule, *size) : granule;
}

SmallVector<scf::ForOp> tile::collectProductLoops(Operation *root) {
  return llvm::filter_to_vector(collect<scf::ForOp>(root), [](scf::ForOp loop) {
    return !loop.getOps<DotOp>().empty() && !getPlanAround(loop).isForGpu();
  });
}

bool tile::staysInRegisters(scf::ForOp loop) {
  return !loop.getOps<DotOp>().empty() && !isSummedByTable(loop) &&
         llvm::all_of(loop.getOps(), [](Operation &op) {
           return isa<LoadOp>(op) || isMemoryEffectFree(&op);
         });
}
