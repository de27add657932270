#include "CostModel.h"

#include "Tcgen05.h"
#include "qgemm/Runtime/StreamK.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

CostConstants CostConstants::get(bool isForDecoding) {
  CostConstants constants;
#define COST(name, native, decoding)                                           \
  constants.name = std::array<double, 2>{native, decoding}[isForDecoding];
#include "CostConstants.def"
#undef COST
  return constants;
}

bool nvidia::takesDecodingConstants(const Schedule &s, const Workload &work) {
  return s.warpSpecialized && !isReady(s, work, s.swapOperands);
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

/// The time to decode a strip of the instruction's first operand.
static double estimateDecoding(const Schedule &s, const Workload &work,
                               const CostConstants &c) {
  bool isRhs = s.swapOperands;
  if (isReady(s, work, isRhs))
    return 0;
  const Operand &whole = isRhs ? work.product.rhs : work.product.lhs;
  Operand side = getDecodedPart(s, whole, isRhs);
  Type element = side.getElementType();
  double time = c.decodeIntegers;
  if (!element.isInteger())
    time = element.getIntOrFloatBitWidth() < 8 ? c.decodeNarrowFloats
                                               : c.decodeFp8;
  auto terms = static_cast<double>(countTerms(s, work, isRhs));
  if (terms > 1 || !side.isScaledData() || hasIntegerScales(side))
    time += c.decodeInF32 + (terms - 1) * c.perExtraTerm;
  else if (!side.scales.empty())
    time += isExactIn(side, getOperandType(s, side)) ? c.foldScales
                                                     : c.foldWideScales;
  int64_t blocks = kPromotionInterval /
                   Product{whole, whole}.getConstantScaleK(kPromotionInterval);
  return time + c.perExtraScale * static_cast<double>(blocks - 1);
}

static StepCost describeStep(const Schedule &s, const Workload &work,
                             const CostConstants &c) {
  constexpr double kStripRows = kWarpRows * kWarpsPerGroup;
  double products = work.isGated ? 2 : 1;
  int64_t first = s.tile[getStripAxis(s)];
  double strips = products * static_cast<double>(first) / kStripRows;
  double groups = std::ceil(static_cast<double>(getComputeThreads(s)) /
                            (kWarpSize * kWarpsPerGroup));
  auto columns = static_cast<double>(s.tile[1 - getStripAxis(s)]);
  double rowSums = sumsMinimumsApart(s, work.product.rhs) ? 1 : 0;
  double terms =
      static_cast<double>(countTerms(s, work, s.swapOperands)) + rowSums;
  double bytes = terms * columns *
                 static_cast<double>(getOperandBits(s, work)) *
                 kPromotionInterval / 8;
  double stages = kPromotionInterval / static_cast<double>(s.tileK);
  double promotions = hasPartialAccumulators(s, work)
                          ? (1 + rowSums) * kPromotionInterval /
                                static_cast<double>(s.getStep())
                          : 0;
  double decoding = estimateDecoding(s, work, c);
  StepCost step{
      .lhsBytes = stages * static_cast<double>(countStageBytes(s, work, false)),
      .rhsBytes = stages * products *
                  static_cast<double>(countStageBytes(s, work, true)),
      .decodes = decoding > 0};
  bool isMmaSync = s.warpSpecialized && s.uses<MmaSyncAttr>();
  double busy = (isMmaSync ? c.perByteOfMmaSync : c.perByte) * bytes +
                c.perScaledColumn * promotions * columns + decoding;
  step.busy = strips * busy + c.perStagedByte * (step.lhsBytes + step.rhsBytes);

  double latency =
      c.latencyPerStrip + c.latencyPerByte * bytes +
      c.latencyPerExtraStep * std::max(promotions * terms - 1, 0.0) +
      decoding * (s.overlap == Overlap::None ? c.latencyOfDecoding
                                             : c.latencyOfOverlappedDecoding);
  if (s.swapOperands)
    latency += promotions * columns * c.latencyPerScaledColumn;
  if (s.swapOperands && decoding > 0 &&
      !llvm::all_of(work.product.lhs.scales, isConstantAlongK))
    latency += promotions * columns * c.latencyOfColumnScales;
  if (s.pingPong && promotions == 0 && decoding == 0)
    latency *= c.latencyOfPingPong;
  step.latency = std::max(
      c.leastPerStage * stages,
      strips / groups * (isMmaSync ? c.latencyOfMmaSync * busy : latency));
  return step;
}

static double estimateTileOverhead(const Schedule &s, const Workload &work,
                                   const CostConstants &c) {
  auto results = static_cast<double>(s.tile[kRow] * s.tile[kColumn]);
  double tile = c.perTile;
  if (s.operands == OperandKind::Int8 && s.uses<WgmmaAttr>() &&
      !hasPartialAccumulators(s, work))
    tile += c.perIntegerResult * results / static_cast<double>(s.splitK);
  if (s.splitK == 1)
    return tile;
  double split =
      c.perSplit * static_cast<double>(s.splitK - 1) + c.perSentSum * results;
  return tile + split * (s.blocks > 1 ? c.splitBesideOthers : 1);
}

/// The part of a wave that stream-K saves.
static double estimateSavedWave(const Schedule &s, double tiles,
                                double stages) {
  QGemmStreamK plan = runtime::planStreamK(
      static_cast<int64_t>(tiles), static_cast<int64_t>(stages), s.streamK);
  return static_cast<double>((plan.parts - 1) * plan.tailSteps) / stages;
}

CostModel::CostModel(const Schedule &s, const Workload &work,
                     const Architecture &architecture, const CostConstants &c)
    : s(s), work(work), architecture(architecture), c(c),
      step(describeStep(s, work, c)) {}

double CostModel::estimateTime(int64_t rows) const {
  if (usesTcgen05(s))
    return estimateTcgen05Time(s, work, rows);
  const Card &card = architecture.card;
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
  double k = guess(
      cast<ShapedType>(work.product.rhs.data.getType()).getDimSize(kColumn));
  // With ping-pong, the other consumer hides much of each tile's overhead.
  double overhead = estimateTileOverhead(s, work, c) *
                    (s.pingPong ? 1 + (waves - 1) * c.pingPongOverhead : waves);
  if (s.streamK)
    overhead += waves * c.perStreamKTile;
  double cutting = 0;
  if (double saved = estimateSavedWave(s, tasks, std::ceil(k / depth))) {
    perProcessor -= saved;
    waves -= saved;
    cutting = c.perCut;
  }
  double share = std::min(tasks / perProcessor / card.usableSms.front(), 1.0);

  // A cluster loads its activations once, and neighbours' requests for wide
  // weights are merged on their way to L2.
  bool mergesWeights = down > 2 && !work.isGrouped && !s.swapOperands &&
                       s.tile[kRow] == 128 && s.tile[kColumn] >= 128;
  double fetched =
      (s.cluster > 1 ? 0 : step.lhsBytes) + (mergesWeights ? 0 : step.rhsBytes);
  double busy =
      step.busy * (1 + c.throttling * share) + share * fetched * c.perL2Byte;
  double steps = std::ceil(k / depth / split) * depth / kPromotionInterval;
  double crowded = perProcessor;
  if (step.decodes && !work.isGrouped)
    crowded +=
        c.crowding * std::max(static_cast<double>(s.blocks) - crowded, 0.0);
  double compute = steps * overlap(crowded * busy, waves * step.latency,
                                   c.overlapOfLatency) +
                   overhead;
  if (s.streamK)
    compute *= c.streamKSlowdown;
  if (s.stages < (architecture.hasWgmma ? 3 : 2))
    compute *= c.starved;
  // The blocks of a later wave start with an empty pipeline.
  if (s.warpSpecialized && !s.persistent && waves > 1)
    compute *= c.restarted;
  // Nothing is prefetched then, and thin tiles soon drift apart, so that each
  // fetches the weights for itself.
  bool isThin = s.warpSpecialized && s.tile[kRow] < 64;
  if (down > 1)
    compute += c.coldStart;
  double memory = groups * (isThin ? down : 1) * across * k /
                  kPromotionInterval * step.rhsBytes / card.dramBytesPerUs;
  memory *= 1 + c.idleLoss * (1 - share) + c.tailLoss / perProcessor;
  return overlap(compute, memory, c.overlapOfMemory) + c.launch +
         (s.blocks == 1 && step.decodes ? c.launchAlone : 0) +
         (s.cluster > 1 ? c.launchPairs : 0) +
         (s.streamK ? c.launchStreamK + cutting : 0);
}
