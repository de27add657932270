// A model of a kernel's time. Its constants are fitted to an H100, and it only
// has to rank schedules. Times are in microseconds.

#include "Tcgen05.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

namespace {
/// What one block does for each `kPromotionInterval` of K.
struct StepCost {
  /// How long it keeps a multiprocessor's units busy.
  double busy;
  /// How long it takes one warpgroup, which cannot overlap all of its own work.
  double latency;
  double lhsBytes, rhsBytes;
};
} // namespace

/// The time of two things that overlap. The higher the power, the more fully.
static double overlap(double first, double second, double power) {
  return std::pow(std::pow(first, power) + std::pow(second, power), 1 / power);
}

/// A size that only a call knows is taken to be a usual one.
static double guess(int64_t size) {
  return static_cast<double>(
      ShapedType::isDynamic(size) ? 4096 : std::max<int64_t>(size, 1));
}

static StepCost describeStep(const Schedule &s, const Workload &work) {
  constexpr double kStripRows = kWarpRows * kWarpsPerGroup;
  // For each strip: per byte of its second operand's columns, to decode it, and
  // per column whose partial accumulators are scaled.
  constexpr double kPerByte = 2.35e-6, kLatencyPerByte = 9.6e-6;
  constexpr double kDecodeIntegers = 0.083, kDecodeFloats = 0.14;
  constexpr double kScale = 2.8e-4, kLatencyToScaleSwapped = 1.15e-3;
  constexpr double kPerStagedByte = 4.65e-6, kLatencyPerStrip = 0.051;
  constexpr double kLeastPerStage = 0.13;

  double products = work.isGated ? 2 : 1;
  int64_t first = s.tile[getStripAxis(s)];
  double strips = products * static_cast<double>(first) / kStripRows;
  double groups = std::ceil(static_cast<double>(getComputeThreads(s)) /
                            (kWarpSize * kWarpsPerGroup));
  auto columns = static_cast<double>(s.tile[1 - getStripAxis(s)]);
  double bytes = columns * static_cast<double>(getOperandBits(s, work)) *
                 kPromotionInterval / 8;
  double stages = kPromotionInterval / static_cast<double>(s.tileK);

  const Operand &side = s.swapOperands ? work.product.rhs : work.product.lhs;
  double decode =
      isa<IntegerType>(side.getElementType()) ? kDecodeIntegers : kDecodeFloats;
  double scaled = hasPartialAccumulators(s, work) ? columns : 0;
  StepCost step{
      .lhsBytes = stages * static_cast<double>(countStageBytes(s, work, false)),
      .rhsBytes = stages * products *
                  static_cast<double>(countStageBytes(s, work, true))};
  step.busy = strips * (kPerByte * bytes + kScale * scaled +
                        (isReady(s, work, s.swapOperands) ? 0 : decode)) +
              kPerStagedByte * (step.lhsBytes + step.rhsBytes);
  step.latency =
      std::max(kLeastPerStage * stages,
               strips / groups *
                   (kLatencyPerStrip + kLatencyPerByte * bytes +
                    (s.swapOperands ? kLatencyToScaleSwapped * scaled : 0)));
  return step;
}

/// Filling the pipeline, the split-K reduction, and the epilogue.
static double estimateTileOverhead(const Schedule &s) {
  constexpr double kPerTile = 0.79, kPerPart = 0.39, kPerSentSum = 1.4e-4;
  if (s.splitK == 1)
    return kPerTile;
  return kPerTile + kPerPart * static_cast<double>(s.splitK - 1) +
         kPerSentSum * static_cast<double>(s.tile[kRow] * s.tile[kColumn]);
}

double nvidia::estimateTime(const Schedule &s, const Workload &work,
                            const Target &target, int64_t rows) {
  if (usesTcgen05(s))
    return estimateTcgen05Time(s, work, rows);
  const Card &card = getArchitecture(target).card;
  constexpr double kL2BytesPerUs = 6.4e5;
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
       split = static_cast<double>(s.splitK),
       depth = static_cast<double>(s.tileK);
  double tasks = groups * down * std::ceil(across / cluster) * cluster * split;
  double perProcessor =
      tasks / card.usableSms[std::min<size_t>(s.getClusterSize(),
                                              card.usableSms.size()) -
                             1];
  // So is the last wave.
  perProcessor = work.isGrouped ? std::max(perProcessor + 0.5, 1.0)
                                : std::ceil(perProcessor);
  double waves = std::ceil(perProcessor / static_cast<double>(s.blocks));
  double share = std::min(tasks / perProcessor / card.usableSms.front(), 1.0);

  StepCost step = describeStep(s, work);
  // A cluster loads its activations once, and neighbours' requests for wide
  // weights are merged on their way to L2.
  bool mergesWeights = down > 2 && !work.isGrouped && !s.swapOperands &&
                       s.tile[kRow] == 128 && s.tile[kColumn] >= 128;
  double fetched =
      (s.cluster > 1 ? 0 : step.lhsBytes) + (mergesWeights ? 0 : step.rhsBytes);
  double busy =
      step.busy * (1 + kThrottling * share) + share * fetched / kL2BytesPerUs;
  double k = guess(
      cast<ShapedType>(work.product.rhs.data.getType()).getDimSize(kColumn));
  double steps = std::ceil(k / depth / split) * depth / kPromotionInterval;
  double compute =
      steps * overlap(perProcessor * busy, waves * step.latency, 2.4) +
      waves * estimateTileOverhead(s);
  if (s.stages < (getArchitecture(target).hasWgmma ? 3 : 2))
    compute *= kStarved;
  // The blocks of a later wave start with an empty pipeline.
  if (s.warpSpecialized && !s.persistent && waves > 1)
    compute *= kRestarted;
  // Nothing is prefetched then, and thin tiles soon drift apart, so that each
  // fetches the weights for itself.
  bool isThin = s.warpSpecialized && s.tile[kRow] < 64;
  if (down > 1)
    compute += kColdStart;
  double memory = groups * (isThin ? down : 1) * across * k /
                  kPromotionInterval * step.rhsBytes / card.dramBytesPerUs;
  memory *= 1 + kIdleLoss * (1 - share) + kTailLoss / perProcessor;
  return overlap(compute, memory, 5) + kLaunch +
         (s.blocks == 1 && !isReady(s, work, s.swapOperands) ? kLaunchAlone
                                                             : 0) +
         (s.cluster > 1 ? kLaunchPairs : 0);
}
