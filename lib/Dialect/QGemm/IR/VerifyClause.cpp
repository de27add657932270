// The numbers of the rules are those of QGemmDialect.td.

#include "VerifyClause.h"

#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;

Point verifiers::getShape(Value matrix) {
  auto type = cast<ShapedType>(matrix.getType());
  return {type.getDimSize(kRow), type.getDimSize(kColumn)};
}

static std::string spell(Point shape) {
  auto spellSize = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return spellSize(shape[kRow]) + "x" + spellSize(shape[kColumn]);
}

LogicalResult verifiers::verifyShape(Operation *op, const Twine &what,
                                     Value matrix, Point wanted,
                                     StringRef rule) {
  if (succeeded(verifyCompatibleShape(getShape(matrix), wanted)))
    return success();
  return op->emitOpError() << what << " is " << spell(getShape(matrix))
                           << ", but must be " << spell(wanted) << " (" << rule
                           << ")";
}

LogicalResult verifiers::verifySizeLimit(Operation *op, const Twine &what,
                                         Value matrix) {
  Point shape = getShape(matrix);
  if (std::max(shape[kRow], shape[kColumn]) <= kMaxSize)
    return success();
  return op->emitOpError() << what << " is " << spell(shape)
                           << ", but its sizes must be at most 2^30";
}

LogicalResult verifiers::verifyGridShape(Operation *op, const Twine &what,
                                         const Grid &grid, Value data,
                                         Point origin) {
  Point wanted = getShape(data);
  for (unsigned axis : {kRow, kColumn})
    wanted[axis] = grid.block.countBlocks(axis, wanted[axis], origin[axis]);
  return verifyShape(op, what, grid.values, wanted, "Q5");
}

static LogicalResult verifyCodes(Operation *op, StringRef name,
                                 const Operand &operand) {
  Type type = operand.getElementType();
  if (!isDataType(type))
    return op->emitOpError()
           << name << " holds " << type << ", which is not a data type (Q1)";
  if (operand.encoding == Encoding::Unsigned && !type.isInteger())
    return op->emitOpError() << name << " holds " << type
                             << ", but `as unsigned` needs integers (Q2)";
  if (operand.encoding == Encoding::Ternary && !type.isInteger(2))
    return op->emitOpError()
           << name << " holds " << type << ", but `as ternary` needs i2 (Q2)";

  unsigned bits = type.getIntOrFloatBitWidth();
  bool isNarrow = type.isInteger() && bits < 8;
  if (operand.highBits) {
    Type high = getElementTypeOrSelf(operand.highBits->values);
    if (!isNarrow || operand.encoding != Encoding::Unsigned ||
        !(high.isInteger(1) || (high.isInteger(2) && bits > 2)) ||
        operand.origin != Point{0, 0})
      return op->emitOpError()
             << name << " has high bits of " << high << " over " << type
             << ", but they must be i1 or i2, over wider unsigned i2 or i4 "
                "with no origin (Q6)";
  }
  if (!operand.table)
    return success();
  if (!isNarrow || operand.encoding != Encoding::Signed || operand.highBits ||
      operand.zeros || operand.constantZero != 0)
    return op->emitOpError() << name
                             << " has a table, which needs i2 or i4 data with "
                                "no `as`, high bits or zero point (Q7)";
  if (operand.table.size() != 1 << bits)
    return op->emitOpError()
           << "the table of " << name << " has " << operand.table.size()
           << " entries, but " << type << " needs " << (1 << bits) << " (Q7)";
  return success();
}

static LogicalResult verifyZeros(Operation *op, StringRef name,
                                 const Operand &operand) {
  if ((operand.zeros || operand.constantZero != 0) &&
      (!operand.getElementType().isInteger() ||
       operand.encoding == Encoding::Ternary))
    return op->emitOpError()
           << name << " has a zero point, which needs signed or unsigned "
           << "integer data (Q3)";
  if (!operand.zeros)
    return success();
  Type type = getElementTypeOrSelf(operand.zeros->values);
  if (!type.isInteger() || !isDataType(type))
    return op->emitOpError() << "the zero points of " << name << " are " << type
                             << ", but must be i2, i4 or i8 (Q3)";
  return success();
}

static LogicalResult verifyLevels(Operation *op, const Twine &what,
                                  ArrayRef<Grid> levels) {
  for (const Grid &level : levels) {
    Type type = getElementTypeOrSelf(level.values);
    if (type.isSignlessInteger(4) || type.isSignlessInteger(8))
      continue;
    if (!isScaleType(type))
      return op->emitOpError()
             << what << " are " << type
             << ", but must be f32, f16, bf16, f8E4M3FN, f8E8M0FNU, i4 or i8 "
                "(Q4)";
    if (level.encoding == Encoding::Unsigned)
      return op->emitOpError() << what << " are " << type
                               << ", but `as unsigned` needs integers (Q4)";
  }
  return success();
}

LogicalResult verifiers::verifyClause(Operation *op, StringRef name, Value data,
                                      ValueRange grids, ClauseAttr clause) {
  if (grids.size() != clause.countGrids())
    return op->emitOpError()
           << name << " has " << grids.size()
           << " grids, but its clause describes " << clause.countGrids();
  const Operand operand(data, grids, clause);
  if (failed(verifySizeLimit(op, name, data)) ||
      failed(verifyCodes(op, name, operand)) ||
      failed(verifyZeros(op, name, operand)) ||
      failed(verifyLevels(op, "the scales of " + name, operand.scales)) ||
      failed(verifyLevels(op, "the minimums of " + name, operand.minimums)))
    return failure();
  if (!operand.minimums.empty() && !operand.getElementType().isInteger())
    return op->emitOpError()
           << name << " has minimums, which need integer data (Q8)";

  bool fits = true;
  operand.forEachGrid([&](StringRef keyword, const Grid &grid) {
    fits = fits &&
           succeeded(verifyGridShape(op, describeGrid(keyword) + " of " + name,
                                     grid, data, operand.origin));
  });
  return success(fits);
}
