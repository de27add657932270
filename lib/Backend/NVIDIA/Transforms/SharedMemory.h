// Buffers in shared memory.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_SHAREDMEMORY_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_SHAREDMEMORY_H

#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {

/// The bytes of one tile, with the padding that aligns the next one.
int64_t countStageBytes(const TileBuffer &buffer);
/// Allocates `count` tiles, at the start of the kernel around `b`.
Value allocateShared(Emitter &b, const TileBuffer &buffer, int64_t count);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_SHAREDMEMORY_H
