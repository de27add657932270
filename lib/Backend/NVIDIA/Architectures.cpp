#include "Architectures.h"

#include "llvm/ADT/STLExtras.h"

using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static constexpr int64_t kKiB = 1024;

/// The only card that has been measured, so it stands for every architecture.
static constexpr Card kH100 = {
    .usableSms = {132, 132, 114, 120, 110, 102, 105, 112},
    .dramBytesPerUs = 3e6};

static constexpr Architecture kArchitectures[] = {
    // It also serves sm_86, which has less shared memory than an A100.
    {.name = "sm_80",
     .computeCapability = 80,
     .ptx = "+ptx84",
     .sharedBytes = 99 * kKiB,
     .card = kH100},
    {.name = "sm_89",
     .computeCapability = 89,
     .ptx = "+ptx84",
     .sharedBytes = 99 * kKiB,
     .card = kH100,
     .hasFp8 = true},
    {.name = "sm_90a",
     .computeCapability = 90,
     .ptx = "+ptx86",
     .sharedBytes = 227 * kKiB,
     .card = kH100,
     .hasFp8 = true,
     .hasClusters = true,
     .hasWgmma = true},
    {.name = "sm_100a",
     .computeCapability = 100,
     .ptx = "+ptx88",
     .sharedBytes = 227 * kKiB,
     .card = kH100,
     .hasFp8 = true,
     .hasClusters = true,
     .hasTcgen05 = true,
     .convertsFp4 = true},
    {.name = "sm_120a",
     .computeCapability = 120,
     .ptx = "+ptx88",
     .sharedBytes = 99 * kKiB,
     .card = kH100,
     .hasFp8 = true,
     .hasClusters = true,
     .convertsFp4 = true,
     .hasBlockScaledMma = true},
};

llvm::ArrayRef<Architecture> nvidia::getArchitectures() {
  return kArchitectures;
}

const Architecture &nvidia::getArchitecture(const Target &target) {
  return *llvm::find_if(kArchitectures, [&](const Architecture &each) {
    return each.computeCapability == target.computeCapability;
  });
}
