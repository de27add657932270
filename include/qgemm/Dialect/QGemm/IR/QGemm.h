// The public dialect: its attributes, its ops and the operand clause.

#ifndef QGEMM_DIALECT_QGEMM_IR_QGEMM_H
#define QGEMM_DIALECT_QGEMM_IR_QGEMM_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "qgemm/Layout/Layout.h"

#include "qgemm/Dialect/QGemm/IR/QGemmDialect.h.inc"
#include "qgemm/Dialect/QGemm/IR/QGemmEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "qgemm/Dialect/QGemm/IR/QGemmAttrs.h.inc"

namespace mlir::qgemm {

/// A tensor with one entry per block of a matrix.
struct Grid {
  Value values;
  BlockAttr block;
  /// How a level of integer scales or minimums is read.
  Encoding encoding = Encoding::Signed;
};

/// Quantized data with its clause, taken apart.
struct Operand {
  Operand(Value data, ValueRange grids, ClauseAttr clause);

  Type getElementType() const;
  /// Whether the data's values are the operand's values.
  bool isPlain() const;
  /// Whether its values are `(data - zero) * scale` and nothing more: it has no
  /// high bits, table or minimums.
  bool isScaledData() const;
  /// The operands and the attribute that an op stores.
  SmallVector<Value> getGrids() const;
  ClauseAttr getClause() const;

  /// Calls `visit(keyword, grid)` on each grid, in the clause's order.
  void forEachGrid(function_ref<void(StringRef, const Grid &)> visit) const;
  void updateGrids(function_ref<void(StringRef, Grid &)> visit);

  Value data;
  Encoding encoding;
  /// Its blocks are 1x1.
  std::optional<Grid> highBits;
  /// The number that each code stands for, or null.
  DenseF32ArrayAttr table;
  int64_t constantZero;
  std::optional<Grid> zeros;
  SmallVector<Grid, 2> scales, minimums;
  Point origin;
  /// Whether it is the rhs of a matmul with `qgemm.bounded_scales`.
  bool hasBoundedScales = false;
};

/// The exponents of the scales that `qgemm.bounded_scales` promises. E5M2 holds
/// any E2M1 number times such a scale, and times 16.
inline constexpr int kLeastBoundedExponent = -17, kMostBoundedExponent = 9;

/// What messages call the grid that a keyword of the clause introduces.
StringRef describeGrid(StringRef keyword);

/// One entry of `qgemm.dims`: ceil(name / divisor) * factor.
struct NamedSize {
  static std::optional<NamedSize> parse(StringRef text);

  std::string name;
  int64_t divisor = 1;
  int64_t factor = 1;
};

bool isDataType(Type type);
/// The float types of scales.
bool isScaleType(Type type);
/// Whether `pack` and `unpack` take a matrix of it.
bool isStorableType(Type type);

} // namespace mlir::qgemm

#define GET_OP_CLASSES
#include "qgemm/Dialect/QGemm/IR/QGemmOps.h.inc"

#endif // QGEMM_DIALECT_QGEMM_IR_QGEMM_H
