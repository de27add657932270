// Reads from a product's kernel what a back end needs to schedule it.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_DESCRIBEWORK_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_DESCRIBEWORK_H

#include "qgemm/Dialect/Tile/IR/Tile.h"
#include "qgemm/Schedule/Workload.h"

namespace mlir::qgemm::tile {

/// On a product: the least and the most rows of the calls that reach it.
inline constexpr StringLiteral kRowsAttr = "qtile.rows";

/// `kernel` must have a product, and no schedule yet.
Workload describeWork(KernelOp kernel);

/// The views of the results that a staged store can write.
SmallVector<ViewOp> getFullResults(KernelOp kernel);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_DESCRIBEWORK_H
