// Copies to shared memory that need no tensor map.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_ASYNCCOPY_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_ASYNCCOPY_H

#include "Threads.h"

namespace mlir::qgemm::tile::nvidia {

/// The least that cp.async moves.
inline constexpr int64_t kLeastAsyncBytes = 4;

/// The most that a thread can move at a time, for a store of a load.
int64_t countPieceBytes(StoreOp store);

/// Starts `store`, which must store a load. It lands with `commit`.
void copyAsync(Emitter &b, const Threads &threads, StoreOp store,
               ProducerCommitOp commit);

/// Asks L2 for what such a copy would read.
void prefetchAsync(Emitter &b, const Threads &threads, LoadOp load);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_ASYNCCOPY_H
