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
};

/// Quantized data with its clause, taken apart.
struct Operand {
  Operand(Value data, ValueRange grids, ClauseAttr clause);

  Type getElementType() const;
  /// Whether the data's values are the operand's values.
  bool isPlain() const;
  /// The operands and the attribute that an op stores.
  SmallVector<Value> getGrids() const;
  ClauseAttr getClause() const;

  Value data;
  Encoding encoding;
  int64_t constantZero;
  std::optional<Grid> zeros;
  SmallVector<Grid, 2> scales;
  Point origin;
};

/// One entry of `qgemm.dims`: ceil(name / divisor) * factor.
struct NamedSize {
  static std::optional<NamedSize> parse(StringRef text);

  std::string name;
  int64_t divisor = 1;
  int64_t factor = 1;
};

bool isDataType(Type type);
bool isScaleType(Type type);

} // namespace mlir::qgemm

#define GET_OP_CLASSES
#include "qgemm/Dialect/QGemm/IR/QGemmOps.h.inc"

#endif // QGEMM_DIALECT_QGEMM_IR_QGEMM_H
