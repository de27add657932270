#include "Rules.h"
#include "qgemm/Schedule/Select.h"

using namespace mlir;
using namespace mlir::qgemm;

/// FP8 tensor cores drop low bits, so their sums go to f32 this often.
static constexpr int64_t kPromotionDepth = 128;
/// Both instructions give a warp this many rows at a time.
static constexpr int64_t kWarpRows = 16;

/// Four lanes trade for 8 columns each, to fill words with narrow elements.
static constexpr int64_t kPackedColumns = 32;

static llvm::Error checkProduct(const Product &product, const Target &target) {
  auto isFp8 = [](const Operand &side) {
    return isa<Float8E4M3FNType, Float8E5M2Type>(side.getElementType());
  };
  Rules rules;
  rules.require(isFp8(product.lhs) && isFp8(product.rhs),
                target.name + " cannot multiply " + product.str() +
                    ": on a GPU both sides must be f8E4M3FN or f8E5M2");
  rules.require(target.computeCapability >= 89,
                target.name + " has no FP8 tensor cores; sm_89 is the first");
  rules.require(product.getDepthOfConstantScales(kPromotionDepth) ==
                    kPromotionDepth,
                target.name + " needs scale blocks and origins that are "
                              "multiples of 128 along K");
  return rules.takeError();
}

/// At most what a K step of one side takes, with its scales.
static int64_t countSlotBytes(const Operand &side, int64_t rows) {
  int64_t bytes = rows * kPromotionDepth;
  for (const Grid &scale : side.scales)
    if (!isConstantAlongK(scale))
      bytes +=
          staysInBlock(scale.block, side.origin, kRow, rows) ? 16 : rows * 4;
  return bytes;
}

static int64_t countSharedBytes(const Schedule &s, const Work &work) {
  constexpr int64_t kBarrierBytes = 16;
  int64_t lhs = countSlotBytes(work.product.lhs, s.tile[kRow]);
  int64_t rhs = countSlotBytes(work.product.rhs, s.tile[kColumn]);
  // The two weights' scales may differ in shape, and then have a buffer each.
  int64_t scales = work.isGated ? rhs - s.tile[kColumn] * kPromotionDepth : 0;
  // Warps that share a block of the result trade their maxima.
  bool trades = work.block * s.warps[kColumn] > s.tile[kColumn];
  int64_t bytes = trades ? s.tile[kRow] * s.warps[kColumn] * 4 : 0;
  if (s.gating == Gating::TwoPass)
    bytes += s.tile[kRow] * (s.tile[kColumn] + kSumPadding) * 4;
  if (s.gating == Gating::Shared)
    bytes += s.stages * kBarrierBytes;
  return bytes + s.getLhsStages() * (lhs + kBarrierBytes) +
         s.stages * (rhs + (s.gating == Gating::Together ? rhs : scales));
}

static Schedule withMostStages(Schedule s, const Work &work,
                               const Target &target) {
  s.stages = 8;
  while (s.stages > 1 && countSharedBytes(s, work) > target.sharedBytes)
    --s.stages;
  return s;
}

static Schedule getSchedule(InstructionKind kind, Point tile,
                            const Work &work) {
  Schedule s{.instruction = kind, .tile = tile, .depth = kPromotionDepth};
  s.band = 16;
  s.gating = work.isGated ? Gating::Together : Gating::None;

  if (kind == InstructionKind::Wgmma) {
    s.warps = {std::clamp<int64_t>(tile[kRow] / kWarpRows, 1, 8), 1};
    s.copy = CopyMethod::Tma;
    s.splitRoles = s.persistent = true;
  } else {
    s.warps = {2, work.packs ? std::clamp<int64_t>(
                                   tile[kColumn] / kPackedColumns, 1, 4)
                             : 4};
    s.copy = CopyMethod::Async;
  }
  return s;
}

/// The smallest tile that pays, and the one that fills the registers.
static Point getSmallTile(const Work &work) {
  return {64, std::max<int64_t>(64, work.block)};
}
static Point getLargeTile(InstructionKind kind, const Work &work) {
  int64_t rows = kind == InstructionKind::Wgmma ? 256 : 128;
  return {work.isGated ? rows / 2 : rows, 128};
}

static llvm::Error check(const Schedule &s, const Work &work,
                         const Target &target) {
  bool isHopper = target.computeCapability == 90;
  bool isWgmma = s.instruction == InstructionKind::Wgmma;
  int64_t threads = s.getComputeThreads();
  int64_t warpColumns = s.tile[kColumn] / s.warps[kColumn];
  Rules rules;
  rules.require(s.instruction == InstructionKind::MmaSync ||
                    (isWgmma && isHopper),
                target.name + " has no " + spell(s.instruction));
  rules.require(s.vector == Point{1, 1} && s.registers == Point{1, 1},
                "vector and registers are for CPUs");
  rules.require(s.copy != CopyMethod::Direct,
                "copy must be plain, cp.async or tma on a GPU");
  rules.require(isHopper || (s.copy != CopyMethod::Tma && !s.splitRoles),
                "copy=tma and roles=yes need sm_90a");
  rules.require(s.depth == kPromotionDepth, "the tile's K must be 128");
  rules.require(std::max(s.tile[kRow], s.tile[kColumn]) <= 256,
                "the tile must be at most 256x256");
  rules.require(s.tile[kRow] % (s.warps[kRow] * kWarpRows) == 0 &&
                    s.tile[kColumn] % (s.warps[kColumn] * 8) == 0,
                "each warp's part of the tile must be a multiple of 16x8");
  rules.require(threads <= 512, "there must be at most 16 warps");
  rules.require(
      (!isWgmma || s.warps[kRow] % kWarpsPerGroup == 0) &&
          (!s.splitRoles || threads % (kWarpsPerGroup * kWarpSize) == 0),
      "wgmma and roles=yes need warps in groups of 4");
  // The sums, one strip of partial sums, and some room for everything else.
  int64_t sums = work.isGated && s.gating != Gating::TwoPass ? 2 : 1;
  int64_t registers = sums * s.tile[kRow] * s.tile[kColumn] / threads +
                      warpColumns * kWarpRows / kWarpSize + 32;
  rules.require(registers <= 255 &&
                    registers * threads <= (s.splitRoles ? 60416 : 65536),
                "the accumulators must fit in registers");
  rules.require(
      s.cluster == 1 ||
          (s.cluster == 2 && s.copy == CopyMethod::Tma && s.band % 2 == 0),
      "cluster must be 1, or 2 with copy=tma and an even band");
  requireFit(rules, s, work);
  rules.require(
      !work.packs || warpColumns % kPackedColumns == 0,
      "elements under a byte need each warp's columns to be a multiple of 32");
  rules.require(warpColumns % work.block == 0 || work.block % warpColumns == 0,
                "each warp's columns must divide the scales' block, or be a "
                "multiple of it");
  int64_t bytes = countSharedBytes(s, work);
  rules.require(bytes <= target.sharedBytes,
                "the stages take " + Twine(bytes) +
                    " bytes of shared memory, but " + target.name + " has " +
                    Twine(target.sharedBytes));
  return rules.takeError();
}

/// Smaller tiles for as long as larger ones would leave the GPU half empty.
static Variants getHopperVariants(const Work &work) {
  constexpr int64_t kEnoughTiles = 96, kTypicalColumns = 4096;
  constexpr InstructionKind kKind = InstructionKind::Wgmma;
  int64_t columns =
      ShapedType::isDynamic(work.columns) ? kTypicalColumns : work.columns;
  int64_t across = std::max<int64_t>(llvm::divideCeilSigned(columns, 128), 1);
  int64_t down = (kEnoughTiles - 1) / across;
  Variants variants = {{getSchedule(kKind, getSmallTile(work), work),
                        std::max<int64_t>(64, down * 64)}};
  if (!work.isGated)
    variants.push_back({getSchedule(kKind, {128, 128}, work),
                        std::max<int64_t>(128, down * 256)});
  variants.push_back({getSchedule(kKind, getLargeTile(kKind, work), work)});
  return variants;
}

static llvm::Expected<Schedule>
followHint(StringRef hint, Schedule s, const Work &work, const Target &target) {
  // What the hint leaves open depends on what it says of the instruction, then
  // of the tile, then of the rest.
  Schedule hinted = s;
  if (llvm::Error error = hinted.update(hint))
    return error;
  if (hinted.instruction != s.instruction)
    s.tile = getLargeTile(hinted.instruction, work);
  llvm::cantFail(s.update(hint));
  s = getSchedule(s.instruction, s.tile, work);
  llvm::cantFail(s.update(hint));
  s = withMostStages(s, work, target);
  llvm::cantFail(s.update(hint));
  if (llvm::Error error = check(s, work, target))
    return error;
  return s;
}

llvm::Expected<Variants>
qgemm::selectForGpu(const Work &work, const Target &target, StringRef hint) {
  if (llvm::Error error = checkProduct(work.product, target))
    return error;
  constexpr InstructionKind kMma = InstructionKind::MmaSync;
  Variants variants =
      target.computeCapability == 90
          ? getHopperVariants(work)
          : Variants{{getSchedule(kMma, getLargeTile(kMma, work), work)}};
  for (Variant &variant : variants)
    variant.schedule = withMostStages(variant.schedule, work, target);

  if (!hint.empty()) {
    llvm::Expected<Schedule> hinted =
        followHint(hint, variants.back().schedule, work, target);
    if (!hinted)
      return blameHint(hint, hinted.takeError());
    variants = {{*hinted}};
  }
  if (variants.back().needsAlignment()) {
    Schedule s = getSchedule(variants.back().schedule.instruction,
                             getSmallTile(work), work);
    s.copy = CopyMethod::Plain;
    s.splitRoles = s.persistent = false;
    s.stages = std::min<int64_t>(withMostStages(s, work, target).stages, 2);
    variants.push_back({s});
  }
  return variants;
}
