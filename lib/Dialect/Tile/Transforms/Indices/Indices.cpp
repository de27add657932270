#include "qgemm/Dialect/Tile/Transforms/Indices.h"

#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static constexpr int64_t kIndexBytes = 4;

OpOperand *tile::getIndices(Operation *op) {
  if (gathers(op))
    return &op->getOpOperand(1);
  return isa<RouteOp>(op) ? &op->getOpOperand(0) : nullptr;
}

static Value loadIndex(Emitter &b, Value first, Value row, Value stride) {
  return b.make<LLVM::LoadOp>(
      b.getI32Type(),
      b.advance(first, b.mul(b.zext(row, b.getI64Type()), stride)));
}

StoredIndices::StoredIndices(Emitter &b, Value tensor) : b(b) {
  auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
  IndexMap map =
      slice ? getColumnSlice(slice).value_or(IndexMap()) : IndexMap();
  ViewOp view = getViewOf(slice ? slice.getSource() : tensor);
  bool isVector = cast<ShapedType>(tensor.getType()).getRank() == 1;
  rows = isVector ? view.getColumns() : view.getRows();
  columns = isVector ? 1 : getShape(tensor)[kColumn];
  data = b.advance(view.getData(), map.origin * kIndexBytes);
  stride = isVector ? b.i64(kIndexBytes) : view.getStride();
  step = map.step * kIndexBytes;
}

Value StoredIndices::read(Value row, int64_t column) const {
  return loadIndex(b, b.advance(data, column * step), row, stride);
}

ViewOp StoredIndices::viewThrough(ViewOp source, int64_t column) const {
  Value indirect =
      b.make<IndirectOp>(data.getType(), source.getData(), source.getRows(),
                         b.advance(data, column * step), stride);
  return b.make<ViewOp>(source.getElementType(), indirect, source.getStride(),
                        Position{rows, source.getColumns()},
                        source.getLayout());
}

ViewPosition tile::lookUpRow(Emitter &b, const ViewPosition &place) {
  auto indirect = place.view.getData().getDefiningOp<IndirectOp>();
  if (!indirect)
    return place;
  Value row = place.position[kRow], count = place.view.getRows();
  // A kernel has no tasks unless there is a last index. Reading that in place
  // of any after it needs no branch, so that several reads can be in flight.
  Value index = loadIndex(b, indirect.getIndices(), b.min(row, b.sub(count, 1)),
                          indirect.getEvery());
  // Unsigned, a negative index is past the end too.
  Value end = indirect.getRows();
  Value found = b.make<arith::MinUIOp>(b.zext(index, b.getIndexType()), end);
  auto view = cast<ViewOp>(b.clone(*place.view));
  view.getDataMutable().set(indirect.getData());
  view.getRowsMutable().set(end);
  return {view,
          {b.select(b.lt(row, count), found, end), place.position[kColumn]},
          {false, place.inBounds[kColumn]}};
}

GatherOp tile::findGather(ViewOp view) {
  for (Operation *user : view.getData().getUsers())
    for (Operation *access : user->getUsers())
      if (auto output = dyn_cast<MaterializeOp>(access);
          output &&
          getOutputs(cast<KernelOp>(output->getParentOp())).size() == 1)
        return output.getValue().getDefiningOp<GatherOp>();
  return nullptr;
}
