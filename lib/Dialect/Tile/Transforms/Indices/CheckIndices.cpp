// Has a CPU's host refuse a call whose indices are out of range, before the
// kernel that reads them. A GPU's host cannot read them, and its kernels take
// such an index for -1.

#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_CHECKINDICES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void checkIndices(KernelOp kernel, Operation *op, Value tensor) {
  Emitter b(kernel);
  StoredIndices indices(b, tensor);
  auto route = dyn_cast<RouteOp>(op);
  Value end = route ? b.index(getShape(route.getEnds())[kColumn])
                    : getViewOf(op->getOperand(0)).getRows();
  std::string what = "an index of " + op->getName().getStringRef().str();
  b.loop(b.index(0), indices.rows, 1, [&](Value row) {
    for (int64_t column : llvm::seq(indices.columns))
      require(b, what, b.sext(indices.read(row, column), b.getIndexType()),
              b.index(-1), b.sub(end, 1));
  });
}

struct CheckIndices : impl::CheckIndicesBase<CheckIndices> {
  void runOnOperation() override {
    for (auto kernel : collect<KernelOp>(getOperation()))
      for (Operation &op : *kernel.getBody())
        if (OpOperand *indices = getIndices(&op);
            indices && !getSchedule(kernel).isForGpu())
          checkIndices(kernel, &op, indices->get());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
