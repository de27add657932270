#include "qgemm/Dialect/Tile/Transforms/Scales.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

Value tile::multiplyTiles(Emitter &b, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  Point shape = {std::max(getShape(lhs)[kRow], getShape(rhs)[kRow]),
                 std::max(getShape(lhs)[kColumn], getShape(rhs)[kColumn])};
  return b.mul(stretch(b, lhs, shape), stretch(b, rhs, shape));
}

Value tile::multiplyLevels(Emitter &b, ArrayRef<Grid> levels, bool reloads) {
  Value product;
  for (const Grid &level : levels) {
    Value values = reloads ? reload(b, level.values) : level.values;
    product = multiplyTiles(
        b, product,
        TileNumerics(b).toF32(readLevel(b, values, level.encoding)));
  }
  return product;
}

Value tile::alongColumns(Emitter &b, Value grid) {
  if (!grid || getShape(grid)[kRow] == 1)
    return grid;
  return b.make<vector::TransposeOp>(grid, ArrayRef<int64_t>{1, 0});
}
