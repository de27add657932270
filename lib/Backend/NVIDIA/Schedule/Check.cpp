// The rules that a GPU's schedule must keep.

#include "Tcgen05.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static void checkFeatures(Rules &rules, const Schedule &s,
                          const Target &target) {
  rules.require(s.uses<MmaSyncAttr>() || s.uses<MmaBlockScaleAttr>() ||
                    (s.uses<WgmmaAttr>() && getArchitecture(target).hasWgmma) ||
                    (usesTcgen05(s) && getArchitecture(target).hasTcgen05),
                target.name + " has no " + s.instruction);
  rules.require(s.vector == Point{1, 1} && s.registers == Point{1, 1},
                "vector and registers are for CPUs");
  rules.require(s.copy != CopyMethod::Direct,
                "copy must be plain, cp.async or tma on a GPU");
  rules.require(s.store != CopyMethod::Async,
                "store must be direct, plain or tma");
  rules.require(getArchitecture(target).hasWgmma || usesTcgen05(s) ||
                    (s.copy != CopyMethod::Bulk &&
                     s.store != CopyMethod::Bulk && !s.warpSpecialized),
                "copy=tma, store=tma and roles=yes need sm_90a, or tcgen05");
  rules.require(getArchitecture(target).hasClusters ||
                    (s.splitK == 1 && !s.dependentLaunch),
                "split and early=yes need sm_90a or later");
}

static void checkTile(Rules &rules, const Schedule &s, const Workload &work) {
  unsigned down = getStripAxis(s), across = 1 - down;
  bool isWgmma = s.uses<WgmmaAttr>();
  int64_t threads = getComputeThreads(s), width = getStrip(s)[across];
  rules.require(std::max(s.tile[kRow], s.tile[kColumn]) <= 256,
                "the tile must be at most 256x256");
  rules.require(s.tile[down] % (s.warps[down] * kWarpRows) == 0 &&
                    s.tile[across] % (s.warps[across] * 8) == 0,
                "each warp's part of the tile must be a multiple of 16x8, or "
                "of 8x16 with swap=yes");
  rules.require(threads <= 512, "there must be at most 16 warps");
  rules.require(
      (!isWgmma || s.warps[down] % kWarpsPerGroup == 0) &&
          (!s.warpSpecialized || threads % (kWarpsPerGroup * kWarpSize) == 0),
      "wgmma and roles=yes need warps in groups of 4");
  rules.require(
      !isWgmma || s.operands != OperandKind::Int8 || width <= 32 ||
          width % 16 == 0,
      "past 32, wgmma on int8 needs a width that is a multiple of 16");
  rules.require(s.producerWarps <= kWarpsPerGroup &&
                    (s.producerWarps != 3 || (s.copy == CopyMethod::Bulk &&
                                              s.gating <= Gating::Together)),
                "copiers must be 1, 2 or 4, or 3 with copy=tma and gating=none "
                "or together");
  rules.require(s.cluster == 1 ||
                    (s.cluster == 2 && s.copy == CopyMethod::Bulk &&
                     s.band % 2 == 0 && s.tile[kRow] % 16 == 0),
                "cluster must be 1, or 2 with copy=tma, an even band and rows "
                "in sixteens");
  rules.require(s.splitK == 1 || (s.splitK <= 8 && s.cluster == 1 &&
                                  s.gating != Gating::TwoPass),
                "split must be at most 8, with cluster=1 and one pass");
  rules.require(s.splitK == 1 || !work.isBatchInvariant,
                "a batch-invariant product needs split=1");
  rules.require(s.unroll <= 8, "unroll must be at most 8");
  rules.require(s.overlap == Overlap::None ||
                    (isWgmma && s.warpSpecialized && s.getLhsStages() > 1),
                "overlap needs wgmma, roles=yes and more than one stage");
  rules.require(s.gating != Gating::Shared || s.getStep() == s.tileK,
                "gating=shared needs the step to be the tile's K");
}

/// Stream-K and ping-pong, which change how a block takes its tiles.
static void checkTasks(Rules &rules, const Schedule &s, const Workload &work) {
  if (!s.streamK && !s.pingPong)
    return;
  rules.require(s.uses<WgmmaAttr>() && s.warpSpecialized && s.persistent &&
                    s.splitK == 1 && s.gating != Gating::TwoPass,
                "stream_k and ping_pong need wgmma, roles=yes, persistent=yes, "
                "split=1 and one pass");
  rules.require(work.block <= getStrip(s)[kColumn],
                "stream_k and ping_pong need each warp's columns to span the "
                "scales' block");
  rules.require(!s.pingPong ||
                    (!s.streamK && s.blocks == 1 &&
                     s.gating != Gating::Shared &&
                     getComputeThreads(s) == kWarpsPerGroup * kWarpSize),
                "ping_pong needs 4 warps, stream_k=0, blocks=1, and "
                "gating=none or together");
  rules.require(s.streamK % s.cluster == 0,
                "stream_k must be a multiple of the cluster");
  rules.require(!s.streamK || !work.isBatchInvariant,
                "a batch-invariant product needs stream_k=0");
  rules.require(!s.streamK || !work.isGrouped,
                "groups and batches need stream_k=0");
}

static void checkEpilogue(Rules &rules, const Schedule &s,
                          const Workload &work) {
  requireFit(rules, s, work);
  int64_t columns = getStrip(s)[kColumn];
  rules.require(!work.packs || (s.store == CopyMethod::Direct
                                    ? columns % kPackedColumns == 0
                                    : columns % 8 == 0),
                "elements under a byte need store=plain, or each warp's "
                "columns to be a multiple of 32");
  rules.require((columns % work.block == 0 || work.block % columns == 0) &&
                    columns * s.warps[kColumn] % work.block == 0,
                "each warp's columns must divide the scales' block, or be a "
                "multiple of it, and the warps must span it");
}

llvm::Error nvidia::checkSchedule(const Schedule &s, const Workload &work,
                                  const Target &target) {
  Rules rules;
  checkFeatures(rules, s, target);
  if (usesTcgen05(s))
    checkTcgen05(rules, s, work);
  checkTile(rules, s, work);
  checkArithmetic(rules, s, work, target);
  // The rest divides by what those rules vouch for.
  if (llvm::Error error = rules.takeError())
    return error;
  rules.require(countRegisters(s, work) <= getRegisterLimit(s) &&
                    getThreads(s) * s.blocks <= kMostThreadsPerSm,
                "the accumulators must fit in registers");
  checkTasks(rules, s, work);
  checkEpilogue(rules, s, work);
  int64_t bytes = countSharedBytes(s, work), limit = getSharedLimit(s, target);
  rules.require(bytes <= limit, "the stages take " + Twine(bytes) +
                                    " bytes of shared memory, but " +
                                    target.name + " has " + Twine(limit));
  return rules.takeError();
}
