// A model of a kernel's time. Its constants are fitted to an H100, and it only
// has to rank schedules. Times are in microseconds.

#include "Gpu.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;

namespace {
/// What one block does for each `kPromotionDepth` of K.
struct Step {
  /// How long it keeps a multiprocessor's units busy.
  double busy;
  /// How long it takes one warpgroup, which cannot overlap all of its own work.
  double latency;
  double lhsBytes, rhsBytes;
};
} // namespace

static constexpr double kProcessors = 132;

/// The multiprocessors that clusters of this size can use, as a cluster must
/// fit within one group of them.
static double countProcessors(int64_t cluster) {
  constexpr double kUsable[] = {132, 132, 114, 120, 110, 102, 105, 112};
  return kUsable[std::min<int64_t>(cluster, std::size(kUsable)) - 1];
}

/// The time of two things that overlap. The higher the power, the more fully.
static double overlap(double first, double second, double power) {
  return std::pow(std::pow(first, power) + std::pow(second, power), 1 / power);
}

/// A size that only a call knows is taken to be a usual one.
static double guess(int64_t size) {
  return static_cast<double>(
      ShapedType::isDynamic(size) ? 4096 : std::max<int64_t>(size, 1));
}

static Step describeStep(const Schedule &s, const Work &work) {
  constexpr double kStripRows = kWarpRows * kWarpsPerGroup;
  // For each strip: per byte of its second operand's columns, to decode it,
  // and per column whose partial sums are scaled.
  constexpr double kPerByte = 2.35e-6, kLatencyPerByte = 9.6e-6;
  constexpr double kDecodeIntegers = 0.083, kDecodeFloats = 0.14;
  constexpr double kScale = 2.8e-4, kLatencyToScaleSwapped = 1.15e-3;
  constexpr double kPerStagedByte = 4.65e-6, kLatencyPerStrip = 0.051;
  constexpr double kLeastPerStage = 0.13;

  double products = work.isGated ? 2 : 1;
  int64_t first = s.tile[s.getStripAxis()];
  double strips = products * static_cast<double>(first) / kStripRows;
  double groups = std::ceil(static_cast<double>(s.getComputeThreads()) /
                            (kWarpSize * kWarpsPerGroup));
  auto columns = static_cast<double>(s.tile[1 - s.getStripAxis()]);
  double bytes = columns * static_cast<double>(getOperandBits(s, work)) *
                 kPromotionDepth / 8;
  double stages = kPromotionDepth / static_cast<double>(s.depth);

  const Operand &side = s.swap ? work.product.rhs : work.product.lhs;
  double decode =
      isa<IntegerType>(side.getElementType()) ? kDecodeIntegers : kDecodeFloats;
  double scaled = hasPartialSums(s, work) ? columns : 0;
  Step step{.lhsBytes =
                stages * static_cast<double>(countSlotBytes(s, work, false)),
            .rhsBytes = stages * products *
                        static_cast<double>(countSlotBytes(s, work, true))};
  step.busy = strips * (kPerByte * bytes + kScale * scaled +
                        (isReady(s, work, s.swap) ? 0 : decode)) +
              kPerStagedByte * (step.lhsBytes + step.rhsBytes);
  step.latency = std::max(kLeastPerStage * stages,
                          strips / groups *
                              (kLatencyPerStrip + kLatencyPerByte * bytes +
                               (s.swap ? kLatencyToScaleSwapped * scaled : 0)));
  return step;
}

/// Filling the pipeline, adding up the parts of a split K, and the epilogue.
static double estimateTileOverhead(const Schedule &s) {
  constexpr double kPerTile = 0.79, kPerPart = 0.39, kPerSentSum = 1.4e-4;
  if (s.split == 1)
    return kPerTile;
  return kPerTile + kPerPart * static_cast<double>(s.split - 1) +
         kPerSentSum * static_cast<double>(s.tile[kRow] * s.tile[kColumn]);
}

double qgemm::estimateTime(const Schedule &s, const Work &work,
                           const Target &target, int64_t rows) {
  constexpr double kDramBytesPerUs = 3e6, kL2BytesPerUs = 6.4e5;
  // It takes every multiprocessor to keep the memory busy, and they finish
  // further apart where each has few tiles.
  constexpr double kIdleLoss = 0.43, kTailLoss = 0.065;
  // The clock falls as more multiprocessors work.
  constexpr double kThrottling = 0.23;
  // A second block's room lets a kernel start before the last one ends. That
  // pays where decoding, and not memory, is the limit.
  constexpr double kLaunch = 0.78, kLaunchAlone = 0.2, kLaunchPairs = 0.59;
  constexpr double kStarved = 1.5, kRestarted = 1.25, kColdStart = 0.8;
  constexpr double kUsualGroups = 16;

  double groups = work.isGrouped ? kUsualGroups : 1;
  double down = static_cast<double>(rows) / static_cast<double>(s.tile[kRow]);
  // On average, a group's last tile is half empty.
  down = work.isGrouped ? std::max(down + 0.5, 1.0) : std::ceil(down);
  double across = guess(work.columns) / static_cast<double>(s.tile[kColumn]);
  auto cluster = static_cast<double>(s.cluster),
       split = static_cast<double>(s.split),
       depth = static_cast<double>(s.depth);
  double tasks = groups * down * std::ceil(across / cluster) * cluster * split;
  double perProcessor = tasks / countProcessors(s.split * s.cluster);
  // So is the last wave.
  perProcessor = work.isGrouped ? std::max(perProcessor + 0.5, 1.0)
                                : std::ceil(perProcessor);
  double waves = std::ceil(perProcessor / static_cast<double>(s.blocks));
  double share = std::min(tasks / perProcessor / kProcessors, 1.0);

  Step step = describeStep(s, work);
  // A cluster loads its activations once, and neighbours' requests for wide
  // weights are merged on their way to L2.
  bool mergesWeights = down > 2 && !work.isGrouped && !s.swap &&
                       s.tile[kRow] == 128 && s.tile[kColumn] >= 128;
  double fetched =
      (s.cluster > 1 ? 0 : step.lhsBytes) + (mergesWeights ? 0 : step.rhsBytes);
  double busy =
      step.busy * (1 + kThrottling * share) + share * fetched / kL2BytesPerUs;
  double k = guess(
      cast<ShapedType>(work.product.rhs.data.getType()).getDimSize(kColumn));
  double steps = std::ceil(k / depth / split) * depth / kPromotionDepth;
  double compute =
      steps * overlap(perProcessor * busy, waves * step.latency, 2.4) +
      waves * estimateTileOverhead(s);
  if (s.stages < (isHopper(target) ? 3 : 2))
    compute *= kStarved;
  // The blocks of a later wave start with an empty pipeline.
  if (s.splitRoles && !s.persistent && waves > 1)
    compute *= kRestarted;
  // Nothing is prefetched then, and thin tiles soon drift apart, so that each
  // fetches the weights for itself.
  bool isThin = s.splitRoles && s.tile[kRow] < 64;
  if (down > 1)
    compute += kColdStart;
  double memory = groups * (isThin ? down : 1) * across * k / kPromotionDepth *
                  step.rhsBytes / kDramBytesPerUs;
  memory *= 1 + kIdleLoss * (1 - share) + kTailLoss / perProcessor;
  return overlap(compute, memory, 5) + kLaunch +
         (s.blocks == 1 && !isReady(s, work, s.swap) ? kLaunchAlone : 0) +
         (s.cluster > 1 ? kLaunchPairs : 0);
}
