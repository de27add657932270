// The part of qnvidia-distribute for kernels with no product whose threads
// exchange values along a row.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTEROWS_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTEROWS_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::nvidia {

/// Whether it has a butterfly, or reduces rows that span several warps.
bool worksAlongRows(KernelOp kernel);
void distributeRows(KernelOp kernel);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DISTRIBUTEROWS_H
