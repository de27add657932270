// The candidates with stream-K or with ping-pong.

#include "Heuristics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// Smaller tiles fill waves well enough, or split K within a cluster.
static constexpr int64_t kLeastStreamedResults = 128 * 128;

/// One warpgroup can keep the tensor cores busy only if it has nothing to
/// decode or to promote.
static bool onlyMultiplies(const TileConfig &config, const Workload &work,
                           const Target &target) {
  Schedule s = completeSchedule(config, "", work, target);
  return isReady(s, work, false) && isReady(s, work, true) &&
         !hasPartialAccumulators(s, work);
}

/// On an H200, stream-K made every such product slower.
static bool promotesShortSteps(const TileConfig &config, const Workload &work,
                               const Target &target) {
  Schedule s = completeSchedule(config, "", work, target);
  return hasPartialAccumulators(s, work) && s.getStep() < kPromotionInterval;
}

void nvidia::addWaveConfigs(SmallVectorImpl<TileConfig> &configs,
                            StringRef hint, const Workload &work,
                            const Target &target) {
  const Architecture &architecture = getArchitecture(target);
  if (!architecture.hasWgmma || work.isGrouped || Schedule::names(hint, "tile"))
    return;
  // A hint that names the split has settled the order of summation.
  bool mayCut = !work.isBatchInvariant && !Schedule::names(hint, "split");
  for (TileConfig config : llvm::to_vector(configs)) {
    if (config.splitK > 1 || config.blocks > 1 ||
        config.tile[kRow] * config.tile[kColumn] < kLeastStreamedResults)
      continue;
    if (config.tile == Point{128, 128} && !config.swapOperands &&
        onlyMultiplies(config, work, target))
      configs.push_back({.tile = config.tile, .pingPong = true});
    config.streamK = static_cast<int64_t>(architecture.card.usableSms.front());
    if (mayCut && !promotesShortSteps(config, work, target))
      configs.push_back(config);
  }
}
