// The GPUs that this back end compiles for, as a table.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_ARCHITECTURES_H
#define QGEMM_LIB_BACKEND_NVIDIA_ARCHITECTURES_H

#include "qgemm/Dialect/Tile/IR/TargetInfo.h"
#include "llvm/ADT/ArrayRef.h"

#include <array>

namespace mlir::qgemm::tile::nvidia {

// The same on every architecture.
inline constexpr int64_t kWarpSize = 32, kWarpsPerGroup = 4;
/// The rows of its first operand that a tensor core's instruction gives a warp.
inline constexpr int64_t kWarpRows = 16;
/// An SM has four partitions, each with this many registers for each lane.
inline constexpr int64_t kPartitions = 4, kRegistersPerPartition = 512;
inline constexpr int64_t kMostRegistersPerThread = 255;
/// The shared memory that the driver keeps for each block.
inline constexpr int64_t kReservedSharedBytes = 1024;
/// Tensor memory has a word for each of these lanes and columns.
inline constexpr int64_t kTensorMemoryLanes = 128, kTensorMemoryColumns = 512;
/// The fewest threads that an SM of any of them holds.
inline constexpr int64_t kMostThreadsPerSm = 1536;

/// The figures of one card, by which the cost model ranks schedules.
struct Card {
  /// For each cluster size from 1, the SMs that such clusters can use. A
  /// cluster must fit within one GPC.
  std::array<double, 8> usableSms;
  double dramBytesPerUs;
};

struct Architecture {
  llvm::StringLiteral name;
  int computeCapability;
  /// LLVM's feature for the PTX version.
  llvm::StringLiteral ptx;
  /// The most shared memory that one block may use.
  int64_t sharedBytes;
  const Card &card;

  /// FP8 tensor cores and conversions.
  bool hasFp8 = false;
  /// Also dependent launch and `mbarrier.try_wait`.
  bool hasClusters = false;
  /// TMA and warp specialization are used only together with one of these.
  bool hasWgmma = false, hasTcgen05 = false;
  /// Conversions to FP4 and FP6.
  bool convertsFp4 = false;
  bool hasBlockScaledMma = false;
};

/// From the oldest to the newest.
llvm::ArrayRef<Architecture> getArchitectures();
/// `target` must be one of this back end's.
const Architecture &getArchitecture(const Target &target);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_ARCHITECTURES_H
