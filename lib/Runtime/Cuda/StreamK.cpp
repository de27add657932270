#include "qgemm/Runtime/StreamK.h"

#include <random>

using namespace mlir::qgemm;

/// Random, so that no data can be made to hold it. The top bit keeps it from
/// being zero or a small number.
static uint64_t drawTag() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seeds = {device(), device(), device(), device()};
    return std::mt19937_64(seeds);
  }();
  return generator() << runtime::kStreamKCountBits | uint64_t{1} << 63;
}

void qgemmRtPlanStreamK(QGemmStreamK *plan, int64_t tiles, int64_t steps,
                        int64_t blocks) {
  *plan = runtime::planStreamK(tiles, steps, blocks);
  if (plan->cutTiles > 0)
    plan->tag = drawTag();
}
