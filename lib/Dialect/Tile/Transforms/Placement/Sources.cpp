#include "Sources.h"

#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

SmallVector<Grid, 0> tile::findSources(Value result) {
  // With each tensor goes whether it varies along the rows, and the columns.
  llvm::SetVector<std::tuple<Value, unsigned, unsigned>> needed;
  needed.insert({result, 1, 1});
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
