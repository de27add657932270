// How much code a kernel will be. Past the limits, LLVM and ptxas would take
// minutes.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_KERNELSIZE_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_KERNELSIZE_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// An op, and columns of it that are needed. Each such pair is compiled once.
using Demand = std::pair<Operation *, IndexMap>;

/// What `outputs` need of the ops in scope, nearest first. Each level of slices
/// can double the list, so it is cut off once it is far past the limit.
SmallVector<Demand> findDemands(ValueRange outputs,
                                function_ref<bool(Operation *)> isInScope);

/// Emits an error if the kernel has too many ops or tensors.
LogicalResult checkKernelSize(KernelOp kernel);

/// Whether that would succeed.
bool fitsLimits(KernelOp kernel);

/// The ops that each element takes, apart from loads and products.
int64_t countOps(ArrayRef<Demand> demands);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_KERNELSIZE_H
