// How a `tcgen05` kernel divides the columns of tensor memory. The scheduler
// checks this plan, and the passes carry it out.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TENSORMEMORY_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TENSORMEMORY_H

#include "Block.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::qgemm::tile::nvidia {

/// Block scales reach tensor memory in chunks of 128 rows by 4 blocks, each of
/// which takes 4 columns.
inline constexpr int64_t kScaleChunkRows = 128, kScaleChunkBlocks = 4,
                         kScaleChunkColumns = 4;

/// The order in which `tcgen05.cp` needs them in shared memory.
inline Layout getScaleChunkLayout() {
  return {{{kRow, kScaleChunkRows},
           {kColumn, kScaleChunkBlocks},
           {kRow, 1, kWarpSize},
           {kRow, kWarpSize, kScaleChunkRows / kWarpSize},
           {kColumn, 1, kScaleChunkBlocks}}};
}

/// The stages of accumulators come first, and one step's block scales follow.
struct TensorMemoryPlan {
  static constexpr int64_t kMostStages = 4;

  /// With `promotes`, a stage has one step's partial accumulator. Otherwise it
  /// has the totals of all the products. `scaleBlock` is the instruction's.
  TensorMemoryPlan(const Schedule &s, int64_t products, bool promotes,
                   int64_t scaleBlock) {
    constexpr int64_t kLeastColumns = 32;
    int64_t width = s.tile[1 - getStripAxis(s)], scaleColumns = 0;
    if (scaleBlock)
      scaleColumns = s.getStep() / scaleBlock / kScaleChunkBlocks *
                     (1 + llvm::divideCeilSigned(width, kScaleChunkRows)) *
                     kScaleChunkColumns;
    stageColumns = promotes ? width : products * width;
    stages = std::min(promotes ? kMostStages : 2,
                      (kTensorMemoryColumns - scaleColumns) / stageColumns);
    firstScaleColumn = stages * stageColumns;
    columns = static_cast<int64_t>(llvm::PowerOf2Ceil(
        std::max(firstScaleColumn + scaleColumns, kLeastColumns)));
  }

  /// There are no stages if even one does not fit.
  int64_t stages, stageColumns, firstScaleColumn;
  /// What the block allocates.
  int64_t columns;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TENSORMEMORY_H
