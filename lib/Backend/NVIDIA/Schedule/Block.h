// The threads and the registers of a block, as they follow from its schedule.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_BLOCK_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_BLOCK_H

#include "../Architectures.h"
#include "qgemm/Schedule/Schedule.h"

namespace mlir::qgemm::tile::nvidia {

/// With block scales or without.
inline bool usesTcgen05(const Schedule &s) {
  return s.instruction.starts_with("tcgen05");
}

/// The threads that compute a tile, which leaves out the warps that only copy
/// or issue MMAs.
inline int64_t getComputeThreads(const Schedule &s) {
  return s.warps[kRow] * s.warps[kColumn] * kWarpSize;
}

/// The producer's warps, and the one that issues `tcgen05`'s MMAs.
inline int64_t countOtherWarps(const Schedule &s) {
  return s.warpSpecialized ? s.producerWarps + usesTcgen05(s) : 0;
}

/// Whether those are in one warpgroup that hands most of its registers to the
/// consumers, with `setmaxnreg`.
inline bool reallocatesRegisters(const Schedule &s) {
  return s.warpSpecialized && s.blocks == 1 &&
         countOtherWarps(s) <= kWarpsPerGroup &&
         s.countConsumers() * getComputeThreads(s) > kWarpsPerGroup * kWarpSize;
}

inline int64_t getThreads(const Schedule &s) {
  return s.countConsumers() * getComputeThreads(s) +
         (reallocatesRegisters(s) ? kWarpsPerGroup : countOtherWarps(s)) *
             kWarpSize;
}

/// The registers that each thread starts with, where an SM holds `warps` warps.
/// They are allocated in eights.
inline int64_t getLaunchRegisters(int64_t warps) {
  return kRegistersPerPartition / ((warps + kPartitions - 1) / kPartitions) /
         8 * 8;
}

/// What a producer thread keeps if registers are reallocated.
inline int64_t getProducerRegisters(const Schedule &s) {
  if (usesTcgen05(s))
    return 72;
  return getThreads(s) > 384 ? 32 : 40;
}

/// The registers that a thread that computes can have.
inline int64_t getRegisterLimit(const Schedule &s) {
  int64_t warps = getThreads(s) / kWarpSize * s.blocks;
  int64_t registers = getLaunchRegisters(warps);
  if (reallocatesRegisters(s)) {
    int64_t groups = (warps + kWarpsPerGroup - 1) / kWarpsPerGroup;
    registers =
        (registers * groups - getProducerRegisters(s)) / (groups - 1) / 8 * 8;
  }
  return std::min(registers, kMostRegistersPerThread);
}

/// The axis of the tile that the instruction's first operand lies along.
inline unsigned getStripAxis(const Schedule &s) {
  return s.swapOperands ? kColumn : kRow;
}

/// A strip is what a warp computes at a time: the instruction's 16 rows of the
/// warp's part of the tile.
inline Point getStrip(const Schedule &s) {
  Point strip = {s.tile[kRow] / s.warps[kRow],
                 s.tile[kColumn] / s.warps[kColumn]};
  strip[getStripAxis(s)] = kWarpRows;
  return strip;
}

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_BLOCK_H
