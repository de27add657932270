// The plan of a matmul's shared memory. The scheduler adds it up, and the
// passes size their buffers with the same functions. The plan stays on the
// kernel, which is an error if it comes to allocate more.
//
// A new buffer needs a function here for its size, and a line in
// planSharedMemory().

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_SHAREDBUFFERS_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_SHAREDBUFFERS_H

#include "Block.h"
#include "StageLayout.h"
#include "qgemm/Schedule/Workload.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::qgemm::tile::nvidia {

inline constexpr int64_t kBarrierBytes = 8;
/// Where `tcgen05.alloc` leaves its result.
inline constexpr int64_t kTensorMemoryAddressBytes = 4;
/// A kernel loads a residual by TMA only if its plan has this entry.
inline constexpr StringLiteral kResidualBarriers = "residual_barriers";

/// Each stage has a full and an empty mbarrier.
inline int64_t countPipelineBarrierBytes(int64_t stages) {
  return 2 * stages * kBarrierBytes;
}

/// The f32 buffer that holds an accumulator tile between two K loops. Its
/// padding spreads the rows over the banks.
inline TileBuffer getAccumulatorBuffer(Builder b, Point tile) {
  return {b.getF32Type(), {tile[kRow], tile[kColumn] + 8}};
}

/// Where warps that share a block of the result trade their maxima.
inline TileBuffer getReductionBuffer(Builder b, const Schedule &s) {
  return {b.getI32Type(), {s.tile[kRow], s.warps[kColumn]}};
}

/// One strip of a result that leaves through shared memory.
inline TileBuffer getResultBuffer(Type element, const Schedule &s) {
  TileBuffer buffer{element, getStrip(s)};
  // Neighbours may come from different lanes, so they must not share a byte.
  if (getElementBits(element) < 8)
    buffer.layout.packing = {1, 8};
  return buffer;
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

struct SharedMemoryPlan {
  void add(StringRef purpose, int64_t bytes) {
    buffers.emplace_back(purpose, bytes);
  }
  int64_t countBytes() const;

  SmallVector<std::pair<StringRef, int64_t>, 8> buffers;
};

SharedMemoryPlan planSharedMemory(const Schedule &s, const Workload &work);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_SHAREDBUFFERS_H
