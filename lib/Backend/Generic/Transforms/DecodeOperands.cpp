// Decodes the tiles of one K step into the types that a CPU's instruction
// takes.

#include "RowSums.h"
#include "mlir/IR/Matchers.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Backend/Generic/DecodingTable.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// One side's values as whole numbers, plus `offset`. A tensor of zero points
/// is left out.
static Value decodeToIntegers(Emitter &b, const Operand &side, Type element,
                              int64_t offset) {
  Type own = side.getElementType();
  Value codes = side.data;
  if (isa<FloatType>(own)) {
    Value whole = b.mul(TileNumerics(b).toF32(codes), getIntegerFactor(own));
    return b.add(b.make<arith::FPToSIOp>(withElement(codes, element), whole),
                 offset);
  }
  if (side.table) {
    auto table = llvm::map_to_vector(side.table.asArrayRef(), [&](float entry) {
      return entry + static_cast<float>(offset);
    });
    return TileNumerics(b).lookUp(codes, table, element);
  }
  offset -= side.constantZero;
  if (side.highBits)
    return b.add(joinBits(b, codes, side.highBits->values, element), offset);
  // This offset only flips the sign bit.
  if (side.encoding == Encoding::Signed &&
      offset == -llvm::minIntN(getElementBits(own)))
    return b.zext(b.bitXor(codes, offset), element);
  return b.add(decodeIntegers(b, codes, side.encoding, element), offset);
}

/// One side's values plus `offset`, as `element`. With `validK`, the columns
/// past it are zero.
static Value decode(Emitter &b, const Operand &side, Type element,
                    int64_t offset, Value validK) {
  if (side.isPlain() && side.getElementType() == element && offset == 0)
    return side.data;
  Value values;
  if (element.isInteger()) {
    values = decodeToIntegers(b, side, element, offset);
  } else {
    TileNumerics numerics(b);
    values = numerics.fromF32(
        numerics.dequantize(side.data,
                            getScaling(b, side, getShape(side.data))),
        element);
  }
  // A load gives zero bits past the end, which only plain data reads as zero.
  return validK && !side.isPlain() ? b.make<MaskOp>(values, validK) : values;
}

/// Whether nothing but a conversion makes its values.
static bool isBareFloat(const Operand &side) {
  return isa<FloatType>(side.getElementType()) && side.scales.empty() &&
         side.minimums.empty();
}

/// FP8 and FP6 widen through f16, and then need a power of two. Where they are
/// decoded in registers, the fewer activations take that factor, which leaves
/// each product as it was. Gives both sides, or nulls if that could overflow.
static std::pair<Value, Value> widenWithFactorOnLhs(Emitter &b, ScaledDotOp op,
                                                    const Product &decoded) {
  Product whole = op.getProduct();
  // With scales that are not folded, the host has checked wide activations.
  bool isBounded = getElementBits(whole.lhs.getElementType()) <= 8 ||
                   !whole.lhs.scales.empty() || !whole.rhs.scales.empty();
  if (getSchedule(op).copy != CopyMethod::Direct || !isBounded ||
      !isBareFloat(decoded.lhs) || !isBareFloat(decoded.rhs) ||
      getElementBits(decoded.rhs.getElementType()) <=
          DecodingTable::kIndexBits ||
      !op.getInstructionAttr().getInfo().rhsElement.isF32() ||
      !findTarget(op)->convertsF16)
    return {};
  Value wide = widenThroughF16(b, decoded.rhs.data);
  auto scaled = wide ? wide.getDefiningOp<arith::MulFOp>() : nullptr;
  APFloat factor(0.0F);
  if (!scaled || !matchPattern(scaled.getRhs(), m_ConstantFloat(&factor)))
    return {};
  Value rhs = scaled.getLhs();
  return {
      b.mul(TileNumerics(b).toF32(decoded.lhs.data), factor.convertToDouble()),
      op.getValidK() ? b.make<MaskOp>(rhs, op.getValidK()) : rhs};
}

bool CpuBackend::needsRowSums(const Product &product) const {
  return product.isBytes() &&
         (getRhsOffset(product) != 0 || product.rhs.zeros ||
          !product.rhs.minimums.empty());
}

PartialProduct CpuBackend::emitDot(Emitter &b, ScaledDotOp op,
                                   const Product &decoded) const {
  InstructionInfo info = op.getInstructionAttr().getInfo();
  bool isInIntegers = info.accumulatorElement.isInteger();
  int64_t offset = isInIntegers && op.getSums() ? getRhsOffset(decoded) : 0;
  Value validK = op.getValidK();
  auto [lhs, rhs] = widenWithFactorOnLhs(b, op, decoded);
  if (!lhs) {
    lhs = decode(b, decoded.lhs, info.lhsElement, 0, validK);
    // Zero times any integer is zero, but not zero times any float.
    rhs = decode(b, decoded.rhs, info.rhsElement, offset,
                 isInIntegers ? Value() : validK);
  }
  if (isInIntegers && !decoded.rhs.scales.empty()) {
    const Grid &level = decoded.rhs.scales.front();
    rhs = b.make<WithScalesOp>(
        rhs, decodeIntegers(b, level.values, level.encoding, b.getI32Type()));
  }
  PartialProduct partial{
      b.make<DotOp>(VectorType::get(getShape(op), info.accumulatorElement), lhs,
                    rhs, validK, op.getInstructionAttr())};
  if (!isInIntegers)
    return partial;
  // A product of integers undoes its offset once, after the loop.
  if (op.getSums() && !op.getProduct().isInteger())
    partial = applyRowSums(b, op, decoded.rhs, partial.tile, offset);
  partial.factor /=
      static_cast<double>(getIntegerFactor(decoded.rhs.getElementType()));
  return partial;
}
