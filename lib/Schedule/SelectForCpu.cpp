#include "Rules.h"
#include "qgemm/Schedule/Select.h"

using namespace mlir;
using namespace mlir::qgemm;

/// Up to here, streaming the weights once per row beats decoding them to cache.
static constexpr int64_t kMostStreamedRows = 3;
/// The tiles of a task live on its stack.
static constexpr int64_t kMostTileBytes = int64_t{512} * 1024;

static bool canUse(InstructionKind kind, const Product &product,
                   const Target &target) {
  switch (kind) {
  case InstructionKind::MultiplyAdd:
    return true;
  case InstructionKind::Dot4:
    return product.isBytes();
  case InstructionKind::Vpmaddubsw:
    // It saturates at 16 bits, which wider weights would soon reach.
    return product.isBytes() && target.byteDot != ByteDot::None &&
           product.getLargestRhsByte() <= 15;
  case InstructionKind::Vpdpbusd:
    return product.isBytes() && target.byteDot == ByteDot::Vnni;
  default:
    return false;
  }
}

static InstructionKind getBestInstruction(const Product &product,
                                          const Target &target) {
  for (InstructionKind kind :
       {InstructionKind::Vpdpbusd, InstructionKind::Vpmaddubsw,
        InstructionKind::Dot4})
    if (canUse(kind, product, target))
      return kind;
  return InstructionKind::MultiplyAdd;
}

static Schedule getBlockedSchedule(InstructionKind kind, const Work &work,
                                   const Target &target) {
  bool isAvx2Only = kind == InstructionKind::Vpmaddubsw;
  Schedule s{.instruction = kind, .copy = CopyMethod::Plain};
  s.gating = work.isGated ? Gating::Together : Gating::None;
  s.vector = {1, isAvx2Only ? 8 : getLanes(target)};
  s.registers = {6, target.vectorRegisters >= 32 && !isAvx2Only ? 4 : 2};
  if (kind == InstructionKind::MultiplyAdd) {
    // Scales on shorter blocks cost less when they are applied in decoding.
    int64_t depth = work.product.getDepthOfConstantScales(128);
    s.tile = {work.isGated ? 96 : 192, 128};
    s.depth = depth >= 64 ? depth : 128;
  } else {
    s.tile = {96, 128};
    s.depth = 256;
  }
  return s;
}

static Schedule getStreamingSchedule(Schedule s, const Work &work) {
  s.copy = CopyMethod::Direct;
  s.registers = {1, kPanelVectors};
  s.tile = {1, std::max(work.block, kPanelVectors * s.vector[kColumn])};
  s.depth = 4096;
  return s;
}

static llvm::Error check(const Schedule &s, const Work &work,
                         const Target &target) {
  const Product &product = work.product;
  int64_t lanes = s.vector[kColumn];
  int64_t bytes = s.instruction == InstructionKind::MultiplyAdd ? 4 : 1;
  Rules rules;
  rules.require(canUse(s.instruction, product, target),
                spell(s.instruction) + " cannot multiply these operands (" +
                    product.str() + ") on " + target.name);
  rules.require(!s.isForGpu() && s.stages == 1 && s.cluster == 1 &&
                    !s.splitRoles && !s.persistent,
                "warps, stages, cluster, roles and persistent are for GPUs");
  rules.require(s.copy == CopyMethod::Direct || s.copy == CopyMethod::Plain,
                "copy must be direct or plain on a CPU");
  rules.require(s.vector[kRow] == 1 && llvm::isPowerOf2_64(lanes) &&
                    lanes >= 4 && lanes <= getLanes(target),
                "vector must be 1xN, for a power of two from 4 to " +
                    Twine(getLanes(target)));
  rules.require(s.instruction != InstructionKind::Vpmaddubsw || lanes == 8,
                "vpmaddubsw needs vector=1x8");
  rules.require(s.registers[kRow] * s.registers[kColumn] <= 32,
                "registers must hold at most 32 vectors");
  rules.require(s.tile[kRow] % s.registers[kRow] == 0 &&
                    s.tile[kColumn] % (s.registers[kColumn] * lanes) == 0,
                "the tile must be a whole number of register tiles");
  rules.require(s.depth % 16 == 0, "the tile's K must be a multiple of 16");
  rules.require(product.isInteger() || s.depth <= 256,
                "the tile's K must be at most 256 for a floating-point sum");
  requireFit(rules, s, work);
  rules.require(s.gating != Gating::Shared, "gating=shared is for GPUs");
  int64_t products = work.isGated ? 2 : 1;
  int64_t stagedRows =
      s.tile[kRow] * (s.gating == Gating::TwoPass ? 2 : 1) +
      (s.copy == CopyMethod::Plain ? s.tile[kColumn] * products : 0);
  // One more tile of the result's size is for an epilogue that finds scales.
  int64_t results = products + (work.block > 1 ? 1 : 0);
  rules.require(stagedRows * s.depth * bytes +
                        results * s.tile[kRow] * s.tile[kColumn] * 4 <=
                    kMostTileBytes,
                "the tiles must fit in 512 KiB");
  return rules.takeError();
}

llvm::Expected<Variants>
qgemm::selectForCpu(const Work &work, const Target &target, StringRef hint) {
  const Product &product = work.product;
  Schedule s =
      getBlockedSchedule(getBestInstruction(product, target), work, target);
  if (hint.empty()) {
    if (!product.isBytes())
      return Variants{{s}};
    return Variants{{getStreamingSchedule(s, work), kMostStreamedRows}, {s}};
  }

  // What the hint leaves open depends on the instruction that it names.
  if (llvm::Error error = s.update(hint))
    return blameHint(hint, std::move(error));
  s = getBlockedSchedule(s.instruction, work, target);
  llvm::cantFail(s.update(hint));
  if (llvm::Error error = check(s, work, target))
    return blameHint(hint, std::move(error));
  return Variants{{s}};
}
