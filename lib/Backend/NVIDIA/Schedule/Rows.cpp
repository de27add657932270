#include "Rows.h"

#include "../Architectures.h"
#include "../IR/Dialect.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// A row is read once, into registers, and each thread has one run of it. Long
/// runs share the cost of the reductions, and short ones finish sooner.
static int64_t chooseRun(int64_t length, int64_t block) {
  // Eight narrow codes fill whole bytes, in any packing that is fused.
  constexpr int64_t kMostThreads = 512, kShortest = 8, kUsual = 16;
  // Finding scales takes many more instructions for each thread.
  if (length > kUsual * kMostThreads ||
      (block > 1 && length >= 4 * kUsual * kWarpSize))
    return 2 * kUsual;
  return length > kShortest * kWarpSize ? kUsual : kShortest;
}

static Schedule spreadRows(int64_t length, int64_t run, const Target &target) {
  constexpr int64_t kLeastThreads = 128;
  int64_t threads = llvm::divideCeilSigned(length, run);
  // A row has a power of two of a warp's lanes, or else the whole block.
  threads = static_cast<int64_t>(threads < kWarpSize
                                     ? llvm::PowerOf2Ceil(threads)
                                     : llvm::alignTo(threads, kWarpSize));
  int64_t rows = threads <= kWarpSize ? kLeastThreads / threads : 1;
  int64_t across = llvm::divideCeilSigned(threads, kWarpSize);
  return {.tile = {rows, threads * run},
          .vector = {1, run},
          .warps = {rows * threads / kWarpSize / across, across},
          .dependentLaunch = getArchitecture(target).hasClusters};
}

Schedule nvidia::scheduleRows(int64_t length, int64_t block,
                              const Target &target) {
  return spreadRows(std::max(length, block), chooseRun(length, block), target);
}

/// Each step waits for the last, and a whole warp reduces in one instruction.
Schedule nvidia::scheduleSelection(int64_t length, const Target &target) {
  length = std::max(length, kWarpSize);
  auto run = static_cast<int64_t>(llvm::PowerOf2Ceil(length)) / kWarpSize;
  return spreadRows(length, std::min(run, chooseRun(length, 1)), target);
}

static constexpr int64_t kScanWarps = 16;

Schedule nvidia::scheduleScan(const Target &target) {
  return {.warps = {1, kScanWarps},
          .dependentLaunch = getArchitecture(target).hasClusters};
}

std::optional<Variant> nvidia::scheduleShortScan(int64_t columns,
                                                 const Target &target) {
  constexpr int64_t kMostEntries = 128;
  Schedule s = scheduleScan(target);
  s.tile[kRow] = kScanWarps * kWarpSize;
  return Variant{s, kMostEntries / columns};
}

bool nvidia::isShortScan(const Schedule &s) {
  return s.tile == Point{kScanWarps * kWarpSize, 1} &&
         s.warps == Point{1, kScanWarps};
}
