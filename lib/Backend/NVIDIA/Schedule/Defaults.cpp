// Fills in a schedule, field by field. Each default suits the fields before it,
// whether those are defaults too or come from a hint.

#include "Tcgen05.h"
#include "TmaBoxes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// Up to this many rows, reading the weights takes all the time.
static constexpr int64_t kFewRows = 64;

/// For each multiprocessor. More would get in the way of the kernel before.
static constexpr int64_t kPrefetchBytes = 40960;

static StringRef chooseInstruction(const Schedule &s, const Workload &work,
                                   const Target &target) {
  if (getArchitecture(target).hasBlockScaledMma &&
      getNativeScaleBlock(work.product))
    return MmaBlockScaleAttr::getMnemonic();
  bool fits = isReady(s, work, false) || isReady(s, work, true);
  return getArchitecture(target).hasWgmma && fits ? WgmmaAttr::getMnemonic()
                                                  : MmaSyncAttr::getMnemonic();
}

/// The K of one swizzled row of 128 bytes.
static int64_t getSwizzledK(const Schedule &s, const Workload &work) {
  return 1024 / getOperandBits(s, work);
}

static int64_t chooseTileK(const Schedule &s, const Workload &work) {
  if (usesTcgen05(s))
    return std::max(getSwizzledK(s, work), s.getStep());
  int64_t bits = std::max<int64_t>(getOperandBits(s, work), 8),
          step = s.getStep();
  if (s.gating == Gating::Shared)
    return step;
  // Narrow weights would make a stage too small to be worth its barriers.
  if (s.tile[kRow] <= 32 && isReady(s, work, false) &&
      work.product.rhs.getElementType().getIntOrFloatBitWidth() < 8)
    return 2 * kPromotionInterval;
  int64_t depth = s.tile[kRow] > kFewRows ? 1024 / bits : kPromotionInterval;
  // Less than a word of scales cannot be copied without waiting for it.
  if (work.scaleWordK > depth && work.scaleWordK <= 2 * kPromotionInterval)
    depth = llvm::bit_ceil<uint64_t>(work.scaleWordK);
  return hasPartialAccumulators(s, work) ? std::max(depth, step) : depth;
}

static Point chooseWarps(const Schedule &s, const Workload &work) {
  unsigned down = getStripAxis(s), across = 1 - down;
  Point warps = {1, 1};
  int64_t strips = std::max<int64_t>(s.tile[down] / kWarpRows, 1);
  if (usesTcgen05(s)) {
    warps[down] = kWarpsPerGroup;
    warps[across] = s.tile[across] % 32 == 0 && s.tile[across] > 64 ? 2 : 1;
  } else if (s.uses<WgmmaAttr>()) {
    warps[down] = strips % 8 == 0 ? 8 : std::min<int64_t>(strips, 12);
    if (s.pingPong)
      warps[down] = kWarpsPerGroup;
  } else if (s.swapOperands) {
    warps[down] = std::min<int64_t>(
        strips, s.tile[across] > kFewRows && work.block <= 64 ? 4 : 8);
    warps[across] = s.tile[across] > kFewRows ? 2 : 1;
  } else {
    warps = {2, work.packs ? std::clamp<int64_t>(
                                 s.tile[kColumn] / kPackedColumns, 1, 4)
                           : 4};
  }
  return warps;
}

static int64_t chooseProducerWarps(const Schedule &s, const Workload &work) {
  auto getBits = [](const Operand &side) {
    return side.getElementType().getIntOrFloatBitWidth();
  };
  const auto &[lhs, rhs] = work.product;
  bool copiesLittle =
      s.copy == CopyMethod::Bulk && !work.scaleWordK &&
      TmaBoxes::of(work.rhsLayout, getBits(rhs), {s.tile[kColumn], s.tileK});
  if (!usesTcgen05(s))
    return copiesLittle ? 2 : kWarpsPerGroup;
  // Beside the warp that issues MMAs, a fourth starts another warpgroup, and
  // costs the consumers registers. It pays where cp.async must spread the data.
  if (s.copy != CopyMethod::Bulk)
    return getComputeThreads(s) > kWarpsPerGroup * kWarpSize ? 2
                                                             : kWarpsPerGroup;
  if (std::min(getBits(lhs), getBits(rhs)) < getOperandBits(s, work))
    return kWarpsPerGroup;
  return copiesLittle && !appliesBlockScales(s) ? 2 : 3;
}

static CopyMethod chooseStore(const Schedule &s, const Workload &work) {
  if (work.packs)
    return getStrip(s)[kColumn] % kPackedColumns == 0 ? CopyMethod::Direct
                                                      : CopyMethod::Plain;
  bool isSmall = s.tile[kRow] * s.tile[kColumn] <= 2048;
  if (isSmall || work.resultBits.empty())
    return CopyMethod::Direct;
  if (s.copy == CopyMethod::Bulk && work.hasAlignedResults)
    return CopyMethod::Bulk;
  // From registers, rows that are not aligned would go out in small pieces.
  bool isUnaligned =
      s.copy == CopyMethod::Bulk && ShapedType::isStatic(work.columns);
  return s.swapOperands || isUnaligned ? CopyMethod::Plain : CopyMethod::Direct;
}

static Overlap chooseOverlap(Schedule s, const Workload &work) {
  if (!s.uses<WgmmaAttr>() || !s.warpSpecialized || s.getLhsStages() < 3)
    return Overlap::None;
  // With no scales to apply, there is too little to do beside an MMA.
  auto varies = [](const Operand &side) {
    return !llvm::all_of(side.scales, isConstantAlongK);
  };
  if (isReady(s, work, s.swapOperands) && hasPartialAccumulators(s, work) &&
      !varies(work.product.lhs) && !varies(work.product.rhs))
    return Overlap::None;
  // With few rows, decoding takes longer than the MMAs do.
  bool waitsForDecoding = !hasPartialAccumulators(s, work) &&
                          !isReady(s, work, s.swapOperands) &&
                          s.tile[kRow] <= 16;
  s.overlap = waitsForDecoding ? Overlap::Decoding : Overlap::Mma;
  // A group's tall tile may still have the room for a second operand.
  if (work.isGrouped && work.product.lhs.scales.empty() &&
      !isReady(s, work, s.swapOperands) && s.tile[kRow] > kFewRows &&
      countRegisters(s, work) > getRegisterLimit(s))
    s.overlap = Overlap::Decoding;
  return countRegisters(s, work) <= getRegisterLimit(s) ? s.overlap
                                                        : Overlap::None;
}

static int64_t chooseUnroll(const Schedule &s, const Workload &work) {
  constexpr int64_t kSteps = 4;
  // A gated product of ready operands has the registers for two steps.
  if (s.gating == Gating::Together && s.uses<WgmmaAttr>() && !s.swapOperands &&
      s.store == CopyMethod::Bulk && s.overlap == Overlap::None &&
      s.getStep() == s.tileK && isReady(s, work, false) &&
      hasPartialAccumulators(s, work))
    return 2;
  // Of a loop that runs only once, ptxas delays the promotions. A lone
  // warpgroup with two wide partial accumulators then spills.
  int64_t k = getShape(work.product.rhs.data)[kColumn];
  if (s.gating == Gating::None && s.overlap == Overlap::Mma &&
      !reallocatesRegisters(s) && getStrip(s)[1 - getStripAxis(s)] >= 128 &&
      k > 0 && k < 2 * kSteps * s.getStep() * s.splitK)
    return 2;
  // A stage of one step has no next operand to decode.
  if (s.gating == Gating::Together && s.overlap == Overlap::Decoding &&
      s.tile[kRow] > kFewRows)
    return 2;
  // Gating and direct stores take the registers that unrolling needs.
  bool pays = s.gating == Gating::None && !usesTcgen05(s) &&
              (s.overlap != Overlap::None || (s.store == CopyMethod::Bulk &&
                                              hasPartialAccumulators(s, work)));
  return pays ? std::max<int64_t>(kSteps * s.getStep() / s.tileK, 1) : 1;
}

static int64_t countMostStages(Schedule s, const Workload &work,
                               const Target &target) {
  s.stages = s.copy == CopyMethod::Plain ? 2 : (s.warpSpecialized ? 12 : 8);
  while (s.stages > 1 && countSharedBytes(s, work) > getSharedLimit(s, target))
    --s.stages;
  return s.stages;
}

Schedule nvidia::completeSchedule(const TileConfig &config, StringRef hint,
                                  const Workload &work, const Target &target) {
  Schedule s{.instruction = MmaSyncAttr::getMnemonic().str(),
             .tile = config.tile,

             .band = 16,
             .gating = work.isGated ? Gating::Together : Gating::None,
             .cluster = config.cluster,
             .swapOperands = config.swapOperands,
             .pingPong = config.pingPong,
             .streamK = static_cast<int32_t>(config.streamK),
             .splitK = config.splitK};
  auto set = [&](auto &field, auto value) {
    field = value;
    if (!hint.empty())
      llvm::cantFail(s.update(hint));
  };
  set(s.operands, chooseOperands(work, target));
  set(s.f16Accumulators, work.mayAccumulateInF16 &&
                             s.operands == OperandKind::F16 &&
                             !work.product.isInteger());
  set(s.foldScales, chooseFold(s, work));
  set(s.step, chooseStep(s, work));
  set(s.instruction, config.prefersTcgen05
                         ? chooseTcgen05(work, target)
                         : chooseInstruction(s, work, target));
  bool hasProducer = config.prefersMmaSync && !work.isBatchInvariant &&
                     s.uses<WgmmaAttr>() && getOperandBits(s, work) == 16;
  if (hasProducer)
    set(s.instruction, MmaSyncAttr::getMnemonic());
  set(s.f16Accumulators, s.f16Accumulators && !usesTcgen05(s));
  // A block-scaled instruction has its own use for the scales.
  set(s.foldScales, !usesTcgen05(s) && chooseFold(s, work));
  set(s.step, chooseStep(s, work));
  if (usesTcgen05(s) && !promotesFromTensorMemory(s, work))
    set(s.step, std::min(s.step, getSwizzledK(s, work)));
  set(s.tileK, chooseTileK(s, work));
  bool isAsynchronous = s.uses<WgmmaAttr>() || usesTcgen05(s);
  // `mma.sync` holds a step of both operands in registers.
  bool holdsMuch = !isAsynchronous && getOperandBits(s, work) == 16 &&
                   !work.isBatchInvariant && s.gating != Gating::Shared;
  set(s.step, std::min({s.step, s.tileK,
                        holdsMuch && !hasPartialAccumulators(s, work)
                            ? 64
                            : kPromotionInterval}));

  set(s.warps, chooseWarps(s, work));
  hasProducer |= isAsynchronous;
  set(s.copy, hasProducer ? CopyMethod::Bulk : CopyMethod::Async);
  set(s.warpSpecialized,
      usesTcgen05(s) || (hasProducer && s.copy != CopyMethod::Plain));
  set(s.producerWarps, chooseProducerWarps(s, work));
  set(s.store, chooseStore(s, work));
  set(s.dependentLaunch, getArchitecture(target).hasClusters);
  if (s.tile[kRow] % (s.warps[kRow] * 8) != 0 ||
      s.tile[kColumn] % (s.warps[kColumn] * 8) != 0)
    return s;

  set(s.blocks, s.warpSpecialized ? config.blocks : 1);
  if (countMostStages(s, work, target) < (s.warpSpecialized ? 3 : 2) &&
      !work.packs)
    set(s.store, CopyMethod::Direct);
  set(s.persistent,
      s.warpSpecialized && s.splitK == 1 && (s.blocks == 1 || work.isGrouped));
  set(s.stages, countMostStages(s, work, target));
  set(s.evictFirst, s.copy == CopyMethod::Bulk && s.tile[kRow] <= 128);
  set(s.prefetch,
      s.warpSpecialized
          ? std::max<int64_t>(
                kPrefetchBytes / s.blocks / countStageBytes(s, work, true), 1)
          : 0);
  set(s.overlap, chooseOverlap(s, work));
  set(s.unroll, chooseUnroll(s, work));
  return s;
}
