// Buffers in shared memory.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_SHAREDMEMORY_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_SHAREDMEMORY_H

#include "../Schedule/SharedBuffers.h"

namespace mlir::qgemm::tile::nvidia {

/// Allocates `count` tiles, at the start of the kernel around `b`.
Value allocateShared(Emitter &b, const TileBuffer &buffer, int64_t count);

/// Writes the plan on the kernel, as the bytes for each purpose.
void setSharedMemoryPlan(KernelOp kernel, const SharedMemoryPlan &plan);
/// Reports a kernel that has a plan, and allocates more.
LogicalResult checkSharedMemoryPlan(KernelOp kernel);
/// Whether the kernel's plan has memory for `purpose`.
bool isPlanned(KernelOp kernel, StringRef purpose);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_SHAREDMEMORY_H
