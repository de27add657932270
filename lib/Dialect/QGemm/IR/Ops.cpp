// The verifiers of the public ops. The numbers are those of QGemmOps.td.

#include "qgemm/Dialect/QGemm/IR/Syntax.h"

#include "VerifyClause.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::verifiers;

#define GET_OP_CLASSES
#include "qgemm/Dialect/QGemm/IR/QGemmOps.cpp.inc"

//===----------------------------------------------------------------------===//
// MatmulOp
//===----------------------------------------------------------------------===//

void MatmulOp::build(OpBuilder &builder, OperationState &state,
                     const Operand &lhs, const Operand &rhs, Value dest) {
  build(builder, state, dest.getType(), lhs.data, lhs.getGrids(),
        lhs.getClause(), rhs.data, rhs.getGrids(), rhs.getClause(), dest);
}

Operand MatmulOp::getRhsOperand() {
  Operand rhs(getRhs(), getRhsGrids(), getRhsClause());
  rhs.hasBoundedScales = (*this)->hasAttr(QGemmDialect::kBoundedScalesAttr);
  return rhs;
}

LogicalResult MatmulOp::verify() {
  if (failed(verifyClause(*this, "lhs", getLhs(), getLhsGrids(),
                          getLhsClause())) ||
      failed(
          verifyClause(*this, "rhs", getRhs(), getRhsGrids(), getRhsClause())))
    return failure();
  if (Operand weights = getRhsOperand();
      weights.hasBoundedScales && (weights.scales.size() != 1 ||
                                   !isa<Float8E8M0FNUType>(getElementTypeOrSelf(
                                       weights.scales.front().values))))
    return emitOpError() << "has " << QGemmDialect::kBoundedScalesAttr
                         << ", so rhs must have one level of scales, of E8M0";
  Point lhs = getShape(getLhs()), rhs = getShape(getRhs());
  if (failed(verifyCompatibleDims({lhs[kColumn], rhs[kColumn]})))
    return emitOpError() << "lhs has " << lhs[kColumn]
                         << " columns and rhs has " << rhs[kColumn]
                         << ", but both must be K (M1)";
  return verifyShape(*this, "the destination", getDest(),
                     {lhs[kRow], rhs[kRow]}, "M2");
}

/// Replaces a plain operand by the clause that it was dequantized from.
static bool absorbDequantize(Operand &operand) {
  auto source = operand.data.getDefiningOp<DequantizeOp>();
  if (!source || !operand.isPlain() || !operand.getElementType().isF32() ||
      getShape(source.getData()) != getShape(source))
    return false;
  operand = source.getQuantized();
  return true;
}

LogicalResult MatmulOp::canonicalize(MatmulOp op, PatternRewriter &rewriter) {
  Operand lhs = op.getLhsOperand(), rhs = op.getRhsOperand();
  if (!absorbDequantize(lhs) && !absorbDequantize(rhs))
    return failure();
  auto folded = MatmulOp::create(rewriter, op.getLoc(), lhs, rhs, op.getDest());
  folded->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.replaceOp(op, folded);
  return success();
}

//===----------------------------------------------------------------------===//
// FindScaleOp, QuantizeOp, DequantizeOp
//===----------------------------------------------------------------------===//

static LogicalResult verifyConstant(Operation *op, StringRef name,
                                    FloatAttr constant, bool mayBeZero,
                                    StringRef rule) {
  if (!constant)
    return success();
  APFloat value = constant.getValue();
  if (value.isFinite() && !value.isNegative() && (mayBeZero || !value.isZero()))
    return success();
  return op->emitOpError() << name << " is " << constant.getValueAsDouble()
                           << ", but must be finite and "
                           << (mayBeZero ? "not negative" : "positive") << " ("
                           << rule << ")";
}

LogicalResult FindScaleOp::verify() {
  Operation *op = *this;
  if (!isScaleType(getType().getElementType()))
    return emitOpError()
           << "the scales of the input are " << getType().getElementType()
           << ", but must be f32, f16, bf16, f8E4M3FN or f8E8M0FNU (Q4)";
  if (failed(verifySizeLimit(op, "the input", getInput())) ||
      failed(verifyGridShape(op, "the scale tensor of the input",
                             {getResult(), getBlock()}, getInput(), {0, 0})) ||
      failed(verifyConstant(op, "largest", getLargestAttr(), false, "F2")) ||
      failed(verifyConstant(op, "min_amax", getMinAmaxAttr(), true, "F2")) ||
      failed(verifyConstant(op, "min_scale", getMinScaleAttr(), true, "F2")) ||
      failed(verifyConstant(op, "if_zero", getIfZeroAttr(), true, "F2")))
    return failure();

  ScaleRule rule = getRule();
  bool isQuotient = rule == ScaleRule::Ratio || rule == ScaleRule::Mean;
  if (isa<Float8E8M0FNUType>(getType().getElementType())) {
    auto isPowerOfTwo = [](std::optional<APFloat> limit) {
      return !limit || limit->isZero() || limit->getExactLog2() != INT_MIN;
    };
    if (isQuotient || !isPowerOfTwo(getMinScale()) ||
        !isPowerOfTwo(getIfZero()))
      return emitOpError()
             << "f8E8M0FNU scales need the rule floor, ceil, even or rceil, "
                "and powers of two for min_scale and if_zero (F3)";
  }
  if ((rule == ScaleRule::Even) != getMantissaBits().has_value() ||
      getMantissaBits().value_or(0) > 22)
    return emitOpError() << "the rule even, and no other, needs mantissa_bits "
                            "from 0 to 22 (F4)";
  if (!getGlobal())
    return success();
  if (!isQuotient && rule != ScaleRule::RatioCeil)
    return emitOpError() << "the rule " << stringifyScaleRule(rule)
                         << " takes no global scale (F5)";
  return verifyShape(op, "the global scale", getGlobal(), {1, 1}, "F5");
}

LogicalResult QuantizeOp::verify() {
  if (failed(verifyClause(*this, "the result", getResult(), getGrids(),
                          getClause())) ||
      failed(verifyShape(*this, "the result", getResult(), getShape(getInput()),
                         "Z1")))
    return failure();
  if (getType().getElementTypeBitWidth() > 8)
    return emitOpError() << "the result holds " << getType().getElementType()
                         << ", but must be at most 8 bits wide (Z1)";
  if (!getQuantized().isScaledData())
    return emitOpError(
        "cannot find codes under high bits, a table or minimums (Z3)");
  return verifyConstant(*this, "reciprocal", getReciprocalAttr(), false, "Z2");
}

LogicalResult DequantizeOp::verify() {
  if (failed(
          verifyClause(*this, "the data", getData(), getGrids(), getClause())))
    return failure();
  return verifyShape(*this, "the result", getResult(), getShape(getData()),
                     "D1");
}

//===----------------------------------------------------------------------===//
// UnpackOp, PackOp
//===----------------------------------------------------------------------===//

/// The shape of storage, dynamic wherever it depends on a dynamic size.
static Point inferStorageShape(const Layout &layout, Point shape,
                               unsigned bits) {
  Point known = shape;
  for (int64_t &size : known)
    size = ShapedType::isDynamic(size) ? 1 : size;
  Point storage = layout.getStorageShape(known);
  if (bits < 8)
    storage[kColumn] = layout.packing.countBytes(storage[kColumn], bits);
  for (const Digit &digit : layout.digits)
    if (digit.isLeading() && ShapedType::isDynamic(shape[digit.axis]))
      storage[&digit == layout.digits.begin() ? kRow : kColumn] =
          ShapedType::kDynamic;
  return storage;
}

static LogicalResult verifyStorage(Operation *op, Value matrix, Value storage,
                                   const Layout &layout) {
  Type type = getElementTypeOrSelf(matrix);
  Type stored = getElementTypeOrSelf(storage);
  if (!isStorableType(type))
    return op->emitOpError() << "the matrix holds " << type
                             << ", which is not a data or scale type (P1)";
  unsigned bits = type.getIntOrFloatBitWidth();
  if (!(bits <= 8 && stored.isInteger(8)) && !(bits >= 8 && stored == type))
    return op->emitOpError()
           << "storage of " << stored << " cannot hold " << type << " (P2)";
  const Packing &packing = layout.packing;
  if (!packing.isDense() &&
      (bits >= 8 || packing.count * bits > packing.wordBits))
    return op->emitOpError() << packing.count << " per " << packing.wordBits
                             << " cannot pack " << type << " (P3)";
  if (failed(verifySizeLimit(op, "the matrix", matrix)))
    return failure();
  return verifyShape(op, "the storage", storage,
                     inferStorageShape(layout, getShape(matrix), bits), "P4");
}

static Layout getLayoutOrRowMajor(LayoutAttr attribute) {
  return attribute ? attribute.getLayout() : Layout::rowMajor();
}

Layout UnpackOp::getStorageLayout() {
  return getLayoutOrRowMajor(getLayoutAttr());
}

LogicalResult UnpackOp::verify() {
  if (getSizes().size() != getType().getNumDynamicDims())
    return emitOpError() << "has " << getSizes().size()
                         << " sizes, but its result has "
                         << getType().getNumDynamicDims()
                         << " dynamic ones (P5)";
  return verifyStorage(*this, getResult(), getStorage(), getStorageLayout());
}

Layout PackOp::getStorageLayout() {
  return getLayoutOrRowMajor(getLayoutAttr());
}

LogicalResult PackOp::verify() {
  return verifyStorage(*this, getInput(), getResult(), getStorageLayout());
}

//===----------------------------------------------------------------------===//
// FusedOp
//===----------------------------------------------------------------------===//

LogicalResult FusedOp::verifyRegions() {
  TypeRange yielded = getBody()->getTerminator()->getOperandTypes();
  if (getNumResults() == 0 || yielded != getResultTypes())
    return emitOpError() << "yields (" << yielded << "), but its results are ("
                         << getResultTypes() << "), at least one (U1)";
  return success();
}

void YieldOp::build(OpBuilder &, OperationState &) {}
