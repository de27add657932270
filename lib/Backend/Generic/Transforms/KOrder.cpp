#include "KOrder.h"

#include "../Schedule/Packing.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// The most weights in a word, and what every K step is a multiple of.
static constexpr int64_t kLongestWord = 16;

KOrder KOrder::of(DotOp dot) {
  if (isa<InnerAttr>(dot.getInstruction()))
    return {dot.getInstruction().getInfo().k, 1, 1};
  KOrder steps{getLaneK(dot.getInstruction().getInfo()), 1, 1};
  ViewOp view = findData(dot.getRhs()).getPosition().view;
  Layout layout = view.getLayout();
  if (view.getScratch()) {
    if (steps.k > 1)
      steps.stride = layout.digits.back().step;
  } else if (std::optional<Layout> word =
                 getWordOrder(layout, view.getBits())) {
    int64_t perWord = word->size();
    steps.perRead = getPanelRows(layout)
                        ? perWord
                        : std::min(kWordsPerChunk * perWord, getKGranule(dot));
    if (steps.k > 1 && perWord >= steps.k)
      steps.stride = word->at(perWord / steps.k)[kColumn];
    if (steps.getPeriod() > std::max(perWord, steps.k))
      steps.stride = 1;
  }
  return steps;
}

Layout KOrder::getFragment(int64_t rows) const {
  Layout fragment = Layout::rectangle({rows, k});
  if (k > 1)
    fragment.digits.back().step = stride;
  return fragment;
}

Layout KOrder::getStorage(int64_t rows) const {
  Layout storage{{{kRow, rows}, {kColumn, getPeriod()}}};
  if (stride > 1)
    storage.digits.push_back({kColumn, 1, stride});
  llvm::append_range(storage.digits, getFragment(rows).digits);
  return rows == 1 && stride == 1 ? Layout::rowMajor() : storage;
}

LoadOp generic::findData(Value operand) {
  // Decoding has the data as the first operand of each op.
  while (!operand.getDefiningOp<LoadOp>())
    operand = operand.getDefiningOp()->getOperand(0);
  return operand.getDefiningOp<LoadOp>();
}

Value generic::getWeights(DotOp dot) {
  auto scaled = dot.getRhs().getDefiningOp<WithScalesOp>();
  return scaled ? scaled.getInput() : dot.getRhs();
}

bool generic::decodesInPairs(DotOp dot) {
  ViewOp view = findData(dot.getRhs()).getPosition().view;
  return isa<FmaAttr>(dot.getInstruction()) && !view.getScratch() &&
         isa<FloatType>(view.getElementType()) && view.getBits() <= 8 &&
         view.getLayout().digits.back().axis == kRow &&
         view.getLayout().getGranule(kColumn) == 1;
}

int64_t generic::getSubBlockIterationK(Value scales) {
  return std::max(findData(scales).getBlockAttr().getColumns(), kWordBits);
}

int64_t generic::getKGranule(DotOp dot) {
  constexpr int64_t kCacheLine = 64;
  int64_t granule = std::gcd(getShape(dot.getLhs())[kColumn], kCacheLine);
  // The product of row sums takes all the sub-blocks of a step.
  if (dot.getRhs().getDefiningOp<WithScalesOp>())
    return granule;
  // Either operand may be in a buffer, whose size is no longer K.
  for (Value operand : {dot.getLhs(), dot.getRhs()}) {
    std::optional<int64_t> size =
        getConstantIntValue(findData(operand).getPosition().view.getColumns());
    if (size && *size % kLongestWord == 0)
      granule = std::gcd(granule, *size);
  }
  return granule;
}

SmallVector<scf::ForOp> generic::collectProductLoops(Operation *root) {
  return llvm::filter_to_vector(collect<scf::ForOp>(root), [](scf::ForOp loop) {
    return !loop.getOps<DotOp>().empty() && !getSchedule(loop).isForGpu();
  });
}

bool generic::staysInRegisters(scf::ForOp loop) {
  return !loop.getOps<DotOp>().empty() && !usesLookupTable(loop) &&
         llvm::all_of(loop.getOps(), [](Operation &op) {
           return isa<LoadOp>(op) || isMemoryEffectFree(&op);
         });
}
