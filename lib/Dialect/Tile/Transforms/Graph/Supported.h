// Which types and ops a function may have if it is to be compiled.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_SUPPORTED_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_SUPPORTED_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qgemm::tile {

/// Whether it is a tensor of a data or scale type, of i1, or of indices.
bool isMatrix(Type type, int64_t highestRank = 2);
/// Whether it is a division of integers.
bool isDivision(Operation *op);

/// These two report what is wrong.
LogicalResult checkSignature(func::FuncOp function);
LogicalResult checkSupport(Operation *op);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_SUPPORTED_H
