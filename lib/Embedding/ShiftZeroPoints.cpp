// Dot-product instructions take activations that are signed and have no zero
// point. With a = s + 128 for unsigned ones, and constant weights,
//
//   sum((a - z) * w) = sum(s * w) - (z - 128) * sum(w)
//
// The last sum is made once. The correction and the scales become an epilogue.

#include "Generic.h"
#include "Invariants.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Numerics/Numerics.h"
#include "qgemm/Schedule/Product.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_SHIFTZEROPOINTS
#include "qgemm/Embedding/Passes.h.inc"

namespace {

constexpr int64_t kSignBit = 128;

/// Whether an epilogue can broadcast it.
bool isPerRowOrWhole(const Grid &grid) {
  auto type = cast<ShapedType>(grid.values.getType());
  return isConstantAlongK(grid) && type.getDimSize(kColumn) == 1 &&
         (grid.block.getRows() == 1 ||
          (grid.block.isWhole(kRow) && type.getDimSize(kRow) == 1));
}

bool hasPlainGrids(const Operand &side) {
  return side.isScaledData() && side.origin == Point{0, 0} &&
         (!side.zeros || isPerRowOrWhole(*side.zeros)) &&
         llvm::all_of(side.scales, [](const Grid &level) {
           return isPerRowOrWhole(level) &&
                  getElementBits(level.values.getType()) >= 16;
         });
}

bool canShift(MatmulOp op, const Invariants &invariants) {
  Operand lhs = op.getLhsOperand(), rhs = op.getRhsOperand();
  if (!rhs.getElementType().isInteger() || !hasPlainGrids(lhs) ||
      !hasPlainGrids(rhs) || !invariants.canKeep(rhs.data) ||
      (rhs.zeros && !invariants.canKeep(rhs.zeros->values)))
    return false;
  auto [low, high] = getIntegerRange(rhs.getElementType(), rhs.encoding);
  int64_t largest =
      rhs.zeros ? 255
                : std::max(high - rhs.constantZero, rhs.constantZero - low);
  int64_t depth = cast<ShapedType>(rhs.data.getType()).getDimSize(kColumn);
  // Without a tensor of zero points the result is promised to the bit, so both
  // terms must be exact in f32.
  int64_t shift = std::abs(lhs.constantZero -
                           (lhs.encoding == Encoding::Unsigned ? kSignBit : 0));
  return depth * largest * std::max(kSignBit, shift) <=
         (lhs.zeros || rhs.zeros ? INT32_MAX : 1 << 24);
}

Value widen(Emitter &b, Value value) {
  return value.getType().isF32() ? value
                                 : b.make<arith::ExtFOp>(b.getF32Type(), value);
}

/// The column as a row, without a copy.
Value toRow(Emitter &b, Value column) {
  auto type = cast<RankedTensorType>(column.getType());
  SmallVector<ReassociationIndices> both = {{0, 1}};
  return b.make<tensor::ExpandShapeOp>(
      type.clone({1, type.getDimSize(kRow)}),
      b.make<tensor::CollapseShapeOp>(column, both), both);
}

Value makeZeros(Emitter &b, ArrayRef<OpFoldResult> sizes, Type element) {
  Value empty = b.make<tensor::EmptyOp>(sizes, element);
  return b.make<linalg::FillOp>(b.constant(element, 0), empty).getResult(0);
}

/// The sum of each row's `data - zero`, as a row of f32.
Value sumWeights(Emitter &b, const Operand &rhs) {
  Type i32 = b.getI32Type();
  SmallVector<Value> inputs = {rhs.data};
  if (rhs.zeros)
    inputs.push_back(rhs.zeros->values);
  Value zeros = makeZeros(
      b,
      {tensor::getMixedSize(b, b.getLoc(), rhs.data, kRow), b.getIndexAttr(1)},
      i32);
  Value sums = buildGeneric(b, inputs, zeros, [&](ValueRange elements) {
    Value value = decodeIntegers(b, elements[0], rhs.encoding, i32);
    value = rhs.zeros ? b.sub(value,
                              decodeIntegers(b, elements[1], rhs.encoding, i32))
                      : b.sub(value, rhs.constantZero);
    return b.add(elements.back(), value);
  });
  return mapMatrix(b, toRow(b, sums), b.getF32Type(), [&](Value sum) -> Value {
    return b.make<arith::SIToFPOp>(b.getF32Type(), sum);
  });
}

void shiftZeroPoint(MatmulOp op, const Invariants &invariants) {
  Operand lhs = op.getLhsOperand(), rhs = op.getRhsOperand();
  int64_t offset = lhs.encoding == Encoding::Unsigned ? kSignBit : 0;
  bool needsCorrection = lhs.zeros || lhs.constantZero != offset;
  if (!lhs.getElementType().isInteger(8) || !lhs.isScaledData() ||
      (needsCorrection ? !canShift(op, invariants) : offset == 0))
    return;
  Emitter b(op);
  Type f32 = b.getF32Type();
  if (offset != 0)
    op.getLhsMutable().assign(
        mapMatrix(b, lhs.data, b.getI8Type(),
                  [&](Value code) { return b.bitXor(code, -kSignBit); }));
  Operand shifted = getPlainOperand(op.getLhs());
  if (!needsCorrection) {
    shifted.scales = lhs.scales;
    shifted.origin = lhs.origin;
    return op.setLhsClauseAttr(shifted.getClause());
  }

  SmallVector<Value> inputs = {nullptr, op.getDest(), sumWeights(b, rhs)};
  if (lhs.zeros)
    inputs.push_back(
        mapMatrix(b, lhs.zeros->values, f32, [&](Value code) -> Value {
          Value zero = decodeIntegers(b, code, lhs.encoding, b.getI32Type());
          return b.make<arith::SIToFPOp>(f32, b.sub(zero, offset));
        }));
  size_t firstScale = inputs.size(), lhsScales = lhs.scales.size();
  for (const Grid &level : lhs.scales)
    inputs.push_back(level.values);
  for (const Grid &level : std::exchange(rhs.scales, {}))
    inputs.push_back(toRow(b, level.values));
  Value zeros =
      makeZeros(b, tensor::getMixedSizes(b, b.getLoc(), op.getDest()), f32);
  auto product = b.make<MatmulOp>(shifted, rhs, zeros);
  product->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  inputs[0] = product;

  Type element = op.getType().getElementType();
  auto multiply = [&](ValueRange scales) {
    Value all = b.constant(f32, 1.0);
    for (Value scale : scales)
      all = b.mul(all, widen(b, scale));
    return all;
  };
  auto correct = [&](ValueRange x) -> Value {
    Value zero =
        lhs.zeros
            ? x[3]
            : b.constant(f32, static_cast<double>(lhs.constantZero - offset));
    ValueRange scales = x.drop_front(firstScale).drop_back();
    Value scale = b.mul(multiply(scales.take_front(lhsScales)),
                        multiply(scales.drop_front(lhsScales)));
    Value sum =
        b.add(widen(b, x[1]), b.mul(b.sub(x[0], b.mul(zero, x[2])), scale));
    return element == f32 ? sum : b.make<arith::TruncFOp>(element, sum);
  };
  IRRewriter(op).replaceOp(
      op,
      buildGeneric(b, inputs, makeEmpty(b, op.getDest(), element), correct));
}

struct ShiftZeroPoints : impl::ShiftZeroPointsBase<ShiftZeroPoints> {
  void runOnOperation() override {
    for (FunctionOpInterface function : findHostFunctions(getOperation())) {
      Invariants invariants(function);
      for (MatmulOp product : findProducts(function))
        if (!invariants.contains(product))
          shiftZeroPoint(product, invariants);
    }
  }
};

} // namespace
} // namespace mlir::qgemm::host
