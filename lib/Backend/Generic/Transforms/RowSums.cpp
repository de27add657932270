// Every sum and product here is of whole numbers below 2^24, so f32 is exact.

#include "RowSums.h"

#include "KOrder.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Scales.h"
#include "qgemm/Schedule/SubBlocks.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

static Value toF32(Emitter &b, Value integers) {
  return readLevel(b, integers, Encoding::Signed);
}

Value generic::loadEachBlock(Emitter &b, Value tile) {
  auto load = tile.getDefiningOp<LoadOp>();
  int64_t length = load.getBlockAttr().getColumns();
  ViewPosition place = load.getPosition();
  place.position[kColumn] = b.div(place.position[kColumn], length);
  auto entries = b.make<LoadOp>(
      place, Point{getShape(load)[kRow], getShape(load)[kColumn] / length});
  entries.setBlockAttr(b.getAttr<BlockAttr>(1, 1));
  entries.setOriginAttr(load.getOriginAttr());
  entries.setStepAttr(load.getStepAttr());
  entries.setWeights(load.getWeights());
  return entries;
}

/// A second product, as many times smaller as a sub-block is long.
static Value multiplySubBlocks(Emitter &b, ScaledDotOp op,
                               ArrayRef<Grid> levels) {
  const Grid &level = *llvm::find_if(levels, isIntegerLevel);
  Type f32 = b.getF32Type();
  Value sums = loadEachBlock(b, op.getSums());
  return b.make<DotOp>(
      VectorType::get(getShape(op), f32), sums,
      readLevel(b, loadEachBlock(b, level.values), level.encoding), Value(),
      b.getAttr<FmaAttr>(getSchedule(op).vector[kColumn], f32));
}

bool generic::multipliesRowSums(DotOp dot) {
  return findData(dot.getRhs()).getBlockAttr() != nullptr;
}

static Value undoOffset(Emitter &b, ScaledDotOp op, const Operand &rhs,
                        Value dot, int64_t offset) {
  if (!rhs.zeros && offset == 0)
    return toF32(b, dot);
  if (!rhs.scales.empty()) {
    Value excess = b.make<arith::FPToSIOp>(
        dot.getType(), multiplySubBlocks(b, op, rhs.scales));
    return toF32(b, b.sub(dot, b.mul(excess, offset)));
  }
  Value sums = stretch(b, op.getSums(), getShape(op));
  Value factor = b.constant(sums.getType(), -offset);
  if (rhs.zeros) {
    Value zeros = b.add(
        decodeIntegers(b, rhs.zeros->values, rhs.encoding, b.getI32Type()),
        offset);
    factor =
        stretch(b, alongColumns(b, b.mul(toF32(b, zeros), -1.0)), getShape(op));
  }
  return b.make<vector::FMAOp>(sums, factor, toF32(b, dot));
}

PartialProduct generic::applyRowSums(Emitter &b, ScaledDotOp op,
                                     const Operand &rhs, Value dot,
                                     int64_t offset) {
  PartialProduct partial{undoOffset(b, op, rhs, dot, offset)};
  SmallVector<Grid, 2> minimums = rhs.minimums;
  if (minimums.empty())
    return partial;
  if (rhs.scales.empty()) {
    partial.rowSums = stretch(b, op.getSums(), getShape(op));
  } else {
    partial.rowSums = multiplySubBlocks(b, op, minimums);
    llvm::erase_if(minimums, isIntegerLevel);
  }
  partial.minimums =
      minimums.empty()
          ? b.constant(partial.rowSums.getType(), 1)
          : stretch(b, alongColumns(b, multiplyLevels(b, minimums)),
                    getShape(op));
  return partial;
}
