#include "qgemm/Dialect/Tile/Transforms/Neighbours.h"

#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

SmallVector<Grid, 0> tile::findSources(ValueRange tensors) {
  // With each tensor goes whether it varies along the rows, and the columns.
  llvm::SetVector<std::tuple<Value, unsigned, unsigned>> needed;
  for (Value tensor : tensors)
    needed.insert({tensor, 1, 1});
  SmallVector<Grid, 0> sources;
  for (size_t i = 0; i < needed.size(); ++i) {
    auto [tensor, down, across] = needed[i];
    Operation *op = tensor.getDefiningOp();
    if (isa<AsTensorOp>(op)) {
      sources.push_back(
          {tensor, down && across
                       ? BlockAttr()
                       : BlockAttr::get(op->getContext(), down, across)});
      continue;
    }
    for (OpOperand &use : op->getOpOperands()) {
      if (!isa<TensorType>(use.get().getType()))
        continue;
      auto [forRows, forColumns] = getFollowedAxes(use);
      needed.insert({use.get(), down && forRows, across && forColumns});
    }
  }
  return sources;
}

SmallVector<Grid, 0> tile::findLhsSources(ScaledDotOp dot) {
  if (dot.getLhs().getDefiningOp<AsTensorOp>())
    return {};
  return findSources(dot.getLhs());
}

int64_t tile::countHeads(const Layout &layout) {
  int64_t count = layout.getGranule(kRow);
  return layout == Layout{{{kRow, count}, {kRow, 1, count}, {kColumn}}} ? count
                                                                        : 0;
}

UnpackOp tile::findHeads(KernelOp kernel) {
  auto splits = kernel.getOps<UnpackOp>();
  return splits.empty() ? nullptr : *splits.begin();
}
