// The parts of qnvidia-distribute that are for kernels with no product.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTEROWS_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTEROWS_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::nvidia {

/// Whether it has a butterfly, or reduces rows that span several warps.
bool worksAlongRows(KernelOp kernel);
void distributeRows(KernelOp kernel);

/// Moves a task's reads to its start, so that it waits for memory once. ptxas
/// moves none past a barrier, or past the branch around another read.
void readEarly(KernelOp kernel);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTEROWS_H
