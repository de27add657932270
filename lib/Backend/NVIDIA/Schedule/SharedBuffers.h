// The sizes of the buffers in shared memory that follow from a schedule alone.
// The scheduler adds these up, and the passes allocate them.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_SHAREDBUFFERS_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_SHAREDBUFFERS_H

#include "Block.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::qgemm::tile::nvidia {

inline constexpr int64_t kBarrierBytes = 8;
/// Where `tcgen05.alloc` leaves its result.
inline constexpr int64_t kTensorMemoryAddressBytes = 4;

/// Each stage has a full and an empty mbarrier.
inline int64_t countPipelineBarrierBytes(int64_t stages) {
  return 2 * stages * kBarrierBytes;
}

/// The f32 buffer that holds an accumulator tile between two K loops. Its
/// padding spreads the rows over the banks.
inline Point getAccumulatorBufferShape(Point tile) {
  return {tile[kRow], tile[kColumn] + 8};
}

/// What a block needs to receive the other blocks' partial tiles.
struct SplitKBuffers {
  /// The warps' totals are dealt out among `owners` blocks, and each warp's
  /// accumulators take `warpBytes`.
  SplitKBuffers(const Schedule &s, int64_t owners, int64_t warpBytes) {
    int64_t warps = getComputeThreads(s) / kWarpSize;
    partialTileBytes =
        llvm::divideCeilSigned(warps, owners) * (s.splitK - 1) * warpBytes;
    barrierBytes = warps * kBarrierBytes;
  }
  int64_t partialTileBytes, barrierBytes;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_SHAREDBUFFERS_H
