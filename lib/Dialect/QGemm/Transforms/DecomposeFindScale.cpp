// qgemm.find_scale as a reduction over a window, like linalg's pooling ops.

#include "Decompose.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::decomposition;

namespace {
/// The blocks of one input.
struct Blocks {
  Blocks(Emitter &b, FindScaleOp op);

  /// The number of elements in the block at `index`, as f64 and at least 1.
  Value countElements(Indices index) const;
  /// An element's f32 magnitude, or 0 past the edge of the input.
  Value readMagnitude(Indices index, Indices offset) const;
  /// The largest magnitude of each block, or the f64 sum for the mean.
  Value reduce() const;

  Emitter &b;
  FindScaleOp op;
  Value input;
  bool isMean;
  /// Of the input, of the grid, and of a block that is not partial.
  Indices sizes, counts, window;
};
} // namespace

Blocks::Blocks(Emitter &b, FindScaleOp op)
    : b(b), op(op), input(op.getInput()),
      isMean(op.getRule() == ScaleRule::Mean), sizes(getSizes(b, input)) {
  for (unsigned axis : {kRow, kColumn}) {
    bool isWhole = op.getBlock().isWhole(axis);
    int64_t size = op.getBlock().getSize(axis);
    counts[axis] = isWhole ? b.index(1) : b.ceilDiv(sizes[axis], size);
    window[axis] = isWhole ? sizes[axis] : b.min(sizes[axis], size);
  }
}

Value Blocks::countElements(Indices index) const {
  Value count = b.index(1);
  for (unsigned axis : {kRow, kColumn}) {
    Value left = b.sub(sizes[axis], b.mul(index[axis], window[axis]));
    count = b.mul(count, b.min(left, window[axis]));
  }
  return b.make<arith::SIToFPOp>(b.getF64Type(),
                                 b.sext(b.max(count, 1), b.getI64Type()));
}

Value Blocks::readMagnitude(Indices index, Indices offset) const {
  Indices position;
  Value isInside = b.boolean(true);
  for (unsigned axis : {kRow, kColumn}) {
    Value wanted = b.add(b.mul(index[axis], window[axis]), offset[axis]);
    Value fits = b.lt(wanted, sizes[axis]);
    position[axis] = b.select(fits, wanted, 0);
    isInside = b.bitAnd(isInside, fits);
  }
  Value value = Numerics(b).toF32(b.make<tensor::ExtractOp>(input, position));
  return b.select(isInside, b.make<math::AbsFOp>(value), 0.0);
}

Value Blocks::reduce() const {
  Type element = isMean ? Type(b.getF64Type()) : b.getF32Type();
  auto type = cast<RankedTensorType>(withElement(op->getResult(0), element));
  Value zero = b.constant(element, 0.0);
  Value start =
      b.make<linalg::FillOp>(zero, makeEmpty(b, type, counts)).getResult(0);
  // Only its shape matters, which bounds the inner loops.
  Value shape = b.make<tensor::EmptyOp>(getAsOpFoldResult(window), element);

  AffineMap identity = b.getMultiDimIdentityMap(4);
  SmallVector<utils::IteratorType> iterators(2, utils::IteratorType::parallel);
  iterators.append(2, utils::IteratorType::reduction);
  auto body = [&](OpBuilder &, Location, ValueRange elements) {
    auto loop = [&](unsigned depth) { return b.make<linalg::IndexOp>(depth); };
    Indices index = {loop(0), loop(1)}, offset = {loop(2), loop(3)};
    Value magnitude = readMagnitude(index, offset), total = elements.back();
    if (isMean)
      total = b.add(total, b.make<arith::ExtFOp>(element, magnitude));
    else
      total = b.make<arith::MaximumFOp>(total, magnitude);
    b.make<linalg::YieldOp>(total);
  };
  SmallVector<AffineMap> maps = {identity.getMinorSubMap(2),
                                 identity.getMajorSubMap(2)};
  return b.make<linalg::GenericOp>(type, shape, start, maps, iterators, body)
      .getResult(0);
}

Value decomposition::decompose(Emitter &b, FindScaleOp op) {
  Blocks blocks(b, op);
  Value global;
  if (op.getGlobal()) {
    Value zero = b.index(0);
    global = b.make<tensor::ExtractOp>(op.getGlobal(), ValueRange{zero, zero});
  }
  return generate(b, op.getType(), blocks.counts, blocks.reduce(),
                  [&](Indices index, ValueRange elements) {
                    Value magnitude = elements[0];
                    if (blocks.isMean)
                      magnitude = b.make<arith::TruncFOp>(
                          b.getF32Type(),
                          b.div(magnitude, blocks.countElements(index)));
                    return Numerics(b).findScale(op, magnitude, global);
                  });
}
