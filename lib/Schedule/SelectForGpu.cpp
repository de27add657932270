#include "Rules.h"
#include "qgemm/Schedule/Select.h"

using namespace mlir;
using namespace mlir::qgemm;

/// FP8 tensor cores drop low bits, so their sums go to f32 this often.
static constexpr int64_t kPromotionDepth = 128;
/// Both instructions give a warp this many rows at a time.
static constexpr int64_t kWarpRows = 16;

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

/// At most what one stage takes, with its scales and barriers.
static int64_t countStageBytes(const Schedule &s, const Product &product) {
  int64_t bytes = 16;
  for (auto [axis, side] :
       {std::pair(kRow, &product.lhs), std::pair(kColumn, &product.rhs)}) {
    int64_t rows = s.tile[axis];
    bytes += rows * s.depth;
    for (const Grid &scale : side->scales)
      if (!isConstantAlongK(scale))
        bytes +=
            staysInBlock(scale.block, side->origin, kRow, rows) ? 16 : rows * 4;
  }
  return bytes;
}

static Schedule withMostStages(Schedule s, const Product &product,
                               const Target &target) {
  s.stages = std::clamp<int64_t>(
      target.sharedBytes / countStageBytes(s, product), 1, 8);
  return s;
}

static Schedule getSchedule(InstructionKind kind, Point tile) {
  Schedule s{.instruction = kind, .tile = tile, .depth = kPromotionDepth};
  s.band = 16;
  if (kind == InstructionKind::Wgmma) {
    s.warps = {std::min<int64_t>(tile[kRow] / kWarpRows, 8), 1};
    s.copy = CopyMethod::Tma;
    s.splitRoles = s.persistent = true;
  } else {
    s.warps = {2, 4};
    s.copy = CopyMethod::Async;
  }
  return s;
}

static llvm::Error check(const Schedule &s, const Product &product,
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
  int64_t registers = s.tile[kRow] * s.tile[kColumn] / threads +
                      warpColumns * kWarpRows / kWarpSize + 32;
  rules.require(registers <= 255 &&
                    registers * threads <= (s.splitRoles ? 60416 : 65536),
                "the accumulators must fit in registers");
  rules.require(
      s.cluster == 1 ||
          (s.cluster == 2 && s.copy == CopyMethod::Tma && s.band % 2 == 0),
      "cluster must be 1, or 2 with copy=tma and an even band");
  int64_t bytes = s.stages * countStageBytes(s, product);
  rules.require(bytes <= target.sharedBytes,
                "the stages take " + Twine(bytes) +
                    " bytes of shared memory, but " + target.name + " has " +
                    Twine(target.sharedBytes));
  return rules.takeError();
}

/// Smaller tiles for as long as larger ones would leave the GPU half empty.
static Variants getHopperVariants(const Product &product) {
  constexpr int64_t kEnoughTiles = 96, kTypicalColumns = 4096;
  int64_t columns = cast<ShapedType>(product.rhs.data.getType()).getDimSize(0);
  int64_t across = llvm::divideCeilSigned(
      ShapedType::isDynamic(columns) ? kTypicalColumns : columns, 128);
  int64_t down = (kEnoughTiles - 1) / std::max<int64_t>(across, 1);
  return {{getSchedule(InstructionKind::Wgmma, {64, 64}),
           std::max<int64_t>(64, down * 64)},
          {getSchedule(InstructionKind::Wgmma, {128, 128}),
           std::max<int64_t>(128, down * 256)},
          {getSchedule(InstructionKind::Wgmma, {256, 128})}};
}

static llvm::Expected<Schedule> followHint(StringRef hint, Schedule s,
                                           const Product &product,
                                           const Target &target) {
  // What the hint leaves open depends on its instruction and its tile.
  Schedule hinted = s;
  if (llvm::Error error = hinted.update(hint))
    return error;
  if (hinted.instruction != s.instruction)
    s = getSchedule(hinted.instruction, {128, 128});
  llvm::cantFail(s.update(hint));
  s = withMostStages(getSchedule(s.instruction, s.tile), product, target);
  s.warps[kRow] = std::max<int64_t>(s.warps[kRow], 1);
  llvm::cantFail(s.update(hint));
  if (llvm::Error error = check(s, product, target))
    return error;
  return s;
}

llvm::Expected<Variants> qgemm::selectForGpu(const Product &product,
                                             const Target &target,
                                             StringRef hint) {
  if (llvm::Error error = checkProduct(product, target))
    return error;
  Variants variants =
      target.computeCapability == 90
          ? getHopperVariants(product)
          : Variants{{getSchedule(InstructionKind::MmaSync, {128, 128})}};
  for (Variant &variant : variants)
    variant.schedule = withMostStages(variant.schedule, product, target);

  if (!hint.empty()) {
    llvm::Expected<Schedule> hinted =
        followHint(hint, variants.back().schedule, product, target);
    if (!hinted)
      return blameHint(hint, hinted.takeError());
    variants = {{*hinted}};
  }
  if (variants.back().needsAlignment()) {
    Schedule s = getSchedule(variants.back().schedule.instruction, {64, 64});
    s.copy = CopyMethod::Plain;
    s.splitRoles = s.persistent = false;
    s.stages = 2;
    variants.push_back({s});
  }
  return variants;
}
