// Tiles of an epilogue that splits each row of the product into heads, and
// makes each head a row. A tile stays within one head, so its rows are still
// the product's, and lie a whole row of heads apart in the epilogue's tensors.

#include "Tiler.h"

#include "qgemm/Dialect/Tile/Transforms/Neighbours.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

Window Tiler::enterHead(UnpackOp split, int64_t columns, Window &window) {
  heads = countHeads(split.getStorageLayout());
  Value &position = window[kColumn].position;
  // In tiles, so that each position is known to be a multiple of the extent.
  int64_t extent = window[kColumn].extent;
  Value tile = b.div(position, extent);
  head = b.div(tile, columns / extent);
  Window results = window;
  results[kRow].isOfHeads = true;
  results[kColumn].position = b.mul(b.rem(tile, columns / extent), extent);
  productColumn = position =
      b.add(b.mul(head, getShape(split)[kColumn]), results[kColumn].position);
  return results;
}

Value Tiler::tileOp(UnpackOp op, const Window &window) {
  Window product = window;
  product[kRow].isOfHeads = false;
  product[kColumn].position = productColumn;
  return tile(op.getStorage(), product);
}

/// The view has each row's heads side by side, with whatever lies between them.
ViewPosition Tiler::findInHead(const ViewPosition &place) {
  ViewOp view = place.view;
  // A copy engine takes its sizes from the host.
  Emitter host(b.getBlock()->getParent()->getParentOfType<KernelOp>());
  Value pitch = view.getColumns(), stride = view.getStride();
  if (!view.getOrder()) {
    pitch = host.zext(host.div(stride, view.getBits() / 8), b.getIndexType());
    stride = host.mul(stride, heads);
  }
  Position sizes = {host.div(view.getRows(), heads),
                    host.add(host.mul(pitch, heads - 1), view.getColumns())};
  return {host.make<ViewOp>(view.getElementType(), view.getData(), stride,
                            sizes, Layout::rowMajor()),
          {place.position[kRow],
           b.add(b.mul(head, pitch), place.position[kColumn])},
          place.inBounds};
}
