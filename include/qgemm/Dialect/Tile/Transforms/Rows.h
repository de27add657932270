// The ops that need more of a row than one element, and the kernels whose tiles
// hold whole rows for them.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_ROWS_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_ROWS_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// Whether it is a linalg op with a loop that is not parallel.
bool reduces(Operation *op);
/// Why such an op is outside the dialect's "Row reductions", if it is. The text
/// continues the op's name.
std::optional<std::string> whyNotRowReduction(Operation *op);
/// Nothing unless `op` is a row reduction. Its operands are then the matrix and
/// the initial column.
std::optional<Statistic> getRowStatistic(Operation *op);

/// Whether an element of its result needs a whole row of its first operand.
bool needsWholeRows(Operation *op);
/// Whether it reads the rows of its first operand through indices.
inline bool gathers(Operation *op) { return isa<GatherOp, GatherSumOp>(op); }
/// Whether it is a matrix whose rows a kernel can hold whole.
bool hasShortRows(Value tensor);
/// The length of the longest row that a kernel must hold whole, or 0.
int64_t getRowLength(KernelOp kernel);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_ROWS_H
