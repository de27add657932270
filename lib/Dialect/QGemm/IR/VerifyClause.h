// The rules of the operand clause, and the checks on shapes that ops share.

#ifndef QGEMM_LIB_DIALECT_QGEMM_IR_VERIFYCLAUSE_H
#define QGEMM_LIB_DIALECT_QGEMM_IR_VERIFYCLAUSE_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"

namespace mlir::qgemm::verifiers {

Point getShape(Value matrix);

LogicalResult verifyShape(Operation *op, const Twine &what, Value matrix,
                          Point wanted, StringRef rule);
LogicalResult verifySizeLimit(Operation *op, const Twine &what, Value matrix);
/// Checks that `grid` has an entry for each block of `data`.
LogicalResult verifyGridShape(Operation *op, const Twine &what,
                              const Grid &grid, Value data, Point origin);
LogicalResult verifyClause(Operation *op, StringRef name, Value data,
                           ValueRange grids, ClauseAttr clause);

} // namespace mlir::qgemm::verifiers

#endif // QGEMM_LIB_DIALECT_QGEMM_IR_VERIFYCLAUSE_H
