// Tiles of the ops that need more of a row than one element. Reductions and
// top_k are only in kernels whose tiles hold whole rows.

#include "Tiler.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

Window Tiler::getWholeRows(Value tensor, const Window &window) const {
  int64_t extent = schedule.tile[kColumn];
  return {window[kRow],
          {first.position, extent, getShape(tensor)[kColumn] == extent, {}}};
}

/// Zeroes what a tile of whole rows holds past the end of `tensor`.
Value Tiler::maskRows(Value values, Value tensor) {
  int64_t length = getShape(tensor)[kColumn];
  if (length == getShape(values)[kColumn])
    return values;
  return b.make<MaskOp>(values, b.index(length));
}

/// The same with the least integer, which is no float's key.
Value Tiler::maskKeys(Value keys, Value tensor) {
  return b.bitXor(maskRows(b.bitXor(keys, INT32_MIN), tensor), INT32_MIN);
}

Value Tiler::reduceRows(Value values, bool takesLargest) {
  return b.make<ReduceOp>(VectorType::get({getShape(values)[kRow], 1},
                                          getElementTypeOrSelf(values)),
                          values, takesLargest);
}

/// Negative floats are in the opposite order of their bits.
static Value flipNegatives(Emitter &b, Value bits) {
  return b.select(b.lt(bits, 0), b.bitXor(bits, INT32_MAX), bits);
}

Value Tiler::toOrdered(Value values) {
  return b.select(b.isNaN(values), INT32_MAX,
                  flipNegatives(b, b.bitcast(values, b.getI32Type())));
}

Value Tiler::fromOrdered(Value keys) {
  return b.bitcast(flipNegatives(b, keys), b.getF32Type());
}

Value Tiler::tileReduction(linalg::LinalgOp op, const Window &window) {
  Value input = op->getOperand(0), result = op->getResult(0);
  if (Window column = {window[kRow], first}; window != column)
    return stretch(b, tile(result, column), getExtents(window));
  Value values = tile(input, getWholeRows(input, window));
  Value initial = tile(op->getOperand(1), window);
  if (getRowStatistic(op) == Statistic::Sum)
    return b.add(reduceRows(maskRows(values, input), false), initial);
  Value keys = maskKeys(toOrdered(values), input);
  return b.make<arith::MaximumFOp>(fromOrdered(reduceRows(keys, true)),
                                   initial);
}

/// What is left after a winner has a lower key, or the same key further right.
/// Of those, the next winner has the largest key, and then the least column.
SmallVector<Tiler::Winner> Tiler::findLargest(Value keys, int64_t count,
                                              const Window &window) {
  SmallVector<Winner> found = winners[keys];
  if (std::ssize(found) >= count)
    return found;
  Window whole = getWholeRows(keys, window);
  Point shape = getExtents(whole);
  Value values = tile(keys, whole);
  Value all =
      maskKeys(toOrdered(b.select(b.eq(values, 0.0), 0.0, values)), keys);
  Value columns = b.make<IotaOp>(VectorType::get(shape, b.getI32Type()));
  Value reversed = b.bitXor(columns, -1);
  while (std::ssize(found) < count) {
    Value rest = all;
    if (!found.empty()) {
      auto [key, column] = found.back();
      Value most =
          b.select(b.gt(columns, stretch(b, column, shape)),
                   stretch(b, key, shape), stretch(b, b.sub(key, 1), shape));
      rest = b.select(b.le(all, most), all, INT32_MIN);
    }
    Value key = reduceRows(rest, true);
    Value isBest = b.eq(rest, stretch(b, key, shape));
    Value leftmost = reduceRows(b.select(isBest, reversed, INT32_MIN), true);
    found.push_back({key, b.bitXor(leftmost, -1)});
  }
  return winners[keys] = found;
}

Value Tiler::tileOp(TopKOp op, const Window &window) {
  Type i32 = b.getI32Type();
  Point shape = getExtents(window);
  int64_t count = getShape(op)[kColumn];
  SmallVector<Winner> largest = findLargest(op.getKeys(), count, window);
  auto getBits = [&](Value column) {
    if (!op.getValues())
      return column;
    // One element's bits and many zeros add up to those bits.
    Window whole = getWholeRows(op.getValues(), window);
    Value isThere =
        b.eq(b.make<IotaOp>(VectorType::get(getExtents(whole), i32)),
             stretch(b, column, getExtents(whole)));
    return reduceRows(
        b.select(isThere, b.bitcast(tile(op.getValues(), whole), i32), 0),
        false);
  };
  Value ranks =
      window[kColumn].map.apply(b, b.make<IotaOp>(VectorType::get(shape, i32)));
  Value bits = b.constant(ranks.getType(), 0);
  for (int64_t rank : llvm::seq(count))
    bits = b.select(b.eq(ranks, rank),
                    stretch(b, getBits(largest[rank].column), shape), bits);
  return b.bitcast(bits, op.getType().getElementType());
}

Value Tiler::tileOp(HadamardOp op, const Window &window) {
  Value values = tile(op.getInput(), window);
  for (uint64_t distance = 1; distance < op.getLength(); distance *= 2)
    values = b.make<ButterflyOp>(values.getType(), values, distance);
  return b.mul(values, 1 / std::sqrt(static_cast<double>(op.getLength())));
}

Value Tiler::tileOp(GatherOp op, const Window &window) {
  return loadView(StoredIndices(b, op.getIndices())
                      .viewThrough(getViewOf(op.getSource()), 0),
                  window);
}

Value Tiler::tileOp(GatherSumOp op, const Window &window) {
  StoredIndices indices(b, op.getIndices());
  ViewOp source = getViewOf(op.getSource());
  Point shape = getExtents(window);
  Value sum = b.constant(VectorType::get(shape, b.getF32Type()), 0);
  Value end = b.make<vector::BroadcastOp>(
      VectorType::get({shape[kRow], 1}, b.getI32Type()),
      b.zext(source.getRows(), b.getI32Type()));
  for (int64_t column : llvm::seq(indices.columns)) {
    Window one = {window[kRow], first};
    one[kColumn].map.origin = column;
    // A missing row is zeros, which only an infinite or NaN weight would show.
    Value exists = b.make<arith::CmpIOp>(arith::CmpIPredicate::ult,
                                         tile(op.getIndices(), one), end);
    Value weight =
        b.select(exists, numerics.toF32(tile(op.getWeights(), one)), 0.0);
    Value rows =
        numerics.toF32(loadView(indices.viewThrough(source, column), window));
    sum = b.add(sum, b.mul(stretch(b, weight, shape), rows));
  }
  return sum;
}
