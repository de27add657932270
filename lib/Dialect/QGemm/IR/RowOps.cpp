// The verifiers of the ops in QGemmRowOps.td, whose numbers they repeat.

#include "VerifyClause.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::verifiers;

/// For a size that must be static.
static LogicalResult verifyCount(Operation *op, StringRef what, int64_t count,
                                 int64_t most, StringRef rule) {
  if (count >= 1 && count <= most)
    return success();
  return op->emitOpError() << what << " is "
                           << (ShapedType::isDynamic(count)
                                   ? "dynamic"
                                   : std::to_string(count))
                           << ", but must be a constant from 1 to " << most
                           << " (" << rule << ")";
}

LogicalResult HadamardOp::verify() {
  auto length = static_cast<int64_t>(getLength());
  if (!llvm::is_contained({16, 32, 64, 128}, length))
    return emitOpError() << "the length is " << length
                         << ", but must be 16, 32, 64 or 128 (H1)";
  int64_t columns = getShape(getInput())[kColumn];
  if (ShapedType::isStatic(columns) && columns % length != 0)
    return emitOpError() << "the input has " << columns
                         << " columns, but must have a multiple of " << length
                         << " (H2)";
  return success();
}

LogicalResult TopKOp::verify() {
  auto [rows, columns] = getShape(getKeys());
  int64_t count = getShape(*this)[kColumn];
  if (failed(verifyCount(*this, "the column count of the keys", columns,
                         kMaxRowLength, "T1")) ||
      failed(verifyCount(*this, "the column count of the result", count,
                         std::min(columns, kMaxRowIndices), "T1")) ||
      failed(verifyShape(*this, "the result", *this, {rows, count}, "T1")))
    return failure();
  Type element = getType().getElementType();
  if (element.isF32() != static_cast<bool>(getValues()))
    return emitOpError() << "the result holds " << element << ", but must hold "
                         << (getValues() ? "f32 with" : "i32 without")
                         << " `of` (T2)";
  return success();
}

LogicalResult RouteOp::verify() {
  auto [rows, columns] = getShape(getIds());
  if (failed(verifyCount(*this, "the number of groups",
                         getEnds().getType().getDimSize(0), kMaxGroups,
                         "R1")) ||
      failed(verifyCount(*this, "the column count of the ids", columns,
                         kMaxRowIndices, "R2")) ||
      failed(verifySizeLimit(*this, "the ids", getIds())))
    return failure();
  int64_t entries = getRows().getType().getDimSize(0);
  if (ShapedType::isStatic(rows) && ShapedType::isStatic(entries) &&
      entries != rows * columns)
    return emitOpError() << "`rows` has " << entries
                         << " entries, but must have " << rows * columns
                         << " (R2)";
  return verifyShape(*this, "`places`", getPlaces(), {rows, columns}, "R2");
}

LogicalResult GatherOp::verify() {
  auto indices = cast<ShapedType>(getIndices().getType());
  if (indices.getRank() == 2 && indices.getDimSize(kColumn) != 1)
    return emitOpError() << "the indices are " << indices
                         << ", but must be a vector or have one column (I1)";
  unsigned bits = getType().getElementTypeBitWidth();
  if (bits < 8 || bits > 32)
    return emitOpError() << "the source holds " << getType().getElementType()
                         << ", but must hold from 8 to 32 bits (I2)";
  return verifyShape(*this, "the result", *this,
                     {indices.getDimSize(0), getShape(getSource())[kColumn]},
                     "I1");
}

LogicalResult GatherSumOp::verify() {
  Point indices = getShape(getIndices());
  return success(
      succeeded(verifyCount(*this, "the column count of the indices",
                            indices[kColumn], kMaxRowIndices, "S1")) &&
      succeeded(verifyShape(*this, "the tensor of weights", getWeights(),
                            indices, "S1")) &&
      succeeded(verifyShape(*this, "the result", *this,
                            {indices[kRow], getShape(getSource())[kColumn]},
                            "S2")));
}
