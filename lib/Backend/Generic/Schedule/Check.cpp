// The rules that a CPU's schedule must keep.

#include "Heuristics.h"

#include "../IR/Dialect.h"
#include "Packing.h"
#include "qgemm/Schedule/Rules.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// The tiles of a task live on its stack.
static constexpr int64_t kMostTileBytes = int64_t{512} * 1024;

int64_t generic::getForcedK(Instruction instruction, const Product &product) {
  InstructionInfo info = instruction.getInfo();
  if (isa<FmaAttr, InnerAttr>(instruction))
    return 0;
  return info.accumulatorElement.isInteger() ? product.getByteRun()
                                             : getScaleRun(product);
}

int64_t generic::getColumnsPerVector(const Schedule &s) {
  return s.uses<InnerAttr>() ? 1 : s.vector[kColumn];
}

int64_t generic::countVectors(const Schedule &s, int64_t rows) {
  int64_t vectors = s.registers[kColumn];
  while (s.copy == CopyMethod::Direct && 2 * vectors <= kPanelVectors &&
         2 * vectors * rows <= s.registers[kRow] * s.registers[kColumn] &&
         s.tile[kColumn] % (2 * vectors * getColumnsPerVector(s)) == 0)
    vectors *= 2;
  return vectors;
}

bool generic::sumsInTwoChains(const Schedule &s, int64_t rows,
                              int64_t vectorRegisters) {
  int64_t vectors = countVectors(s, 1);
  return (s.uses<FmaAttr>() || s.uses<InnerAttr>()) &&
         s.copy == CopyMethod::Direct && vectors <= 2 &&
         4 * rows * vectors <= vectorRegisters;
}

/// Whether the activations surely need no buffer.
static bool readsLhsInPlace(const Schedule &s, const InstructionInfo &info,
                            const Workload &work) {
  unsigned bits = work.product.rhs.getElementType().getIntOrFloatBitWidth();
  return s.copy == CopyMethod::Direct && getElementBits(info.lhsElement) == 8 &&
         work.rhsLayout ==
             getPanelLayout(getPanelRows(work.rhsLayout), getLaneK(info), bits);
}

llvm::Error generic::checkSchedule(const CpuBackend &backend,
                                   Instruction instruction, const Schedule &s,
                                   const Workload &work, const Target &target) {
  const Product &product = work.product;
  int64_t lanes = s.vector[kColumn];

  Rules rules;

  rules.require(!s.isForGpu() && s.cluster == 1 && !s.warpSpecialized &&
                    !s.persistent,
                "warps, cluster, roles and persistent are for GPUs");
  rules.require(s.copy == CopyMethod::Direct || s.copy == CopyMethod::Plain,
                "copy must be direct or plain on a CPU");
  rules.require(s.vector[kRow] == 1 && llvm::isPowerOf2_64(lanes) &&
                    lanes >= 4 && lanes <= getLanes(target),
                "vector must be 1xN, for a power of two from 4 to " +
                    Twine(getLanes(target)));
  if (llvm::Error error = rules.takeError())
    return error;
  InstructionInfo info = backend.getInstruction(s, product, target).getInfo();
  rules.require(info.shape[kColumn] == getColumnsPerVector(s),
                s.instruction + " needs vector=1x" +
                    Twine(info.shape[kColumn]));
  rules.require(s.registers[kRow] * s.registers[kColumn] <= 32,
                "registers must hold at most 32 vectors");
  rules.require(s.tile[kRow] % s.registers[kRow] == 0 &&
                    (isa<InnerAttr>(instruction) ||
                     s.tile[kColumn] % (s.registers[kColumn] * lanes) == 0),
                "the tile must be a whole number of register tiles");
  rules.require(s.tileK % kShortestStep == 0,
                "the tile's K must be a multiple of 16");
  rules.require(product.isInteger() || s.tileK <= 256,
                "the tile's K must be at most 256 for a floating-point sum");
  int64_t forced = getForcedK(instruction, product);
  rules.require(!forced || s.tileK == forced,
                "the tile's K must be " + Twine(forced) + ", for " +
                    s.instruction + " under these scales");
  rules.require(!isa<TableAttr>(instruction) ||
                    (s.tile[kRow] == kTableRows &&
                     s.tile[kColumn] * (work.isGated ? 2 : 1) <= 1280 &&
                     s.tileK <= 128 && s.copy == CopyMethod::Plain),
                "table needs copy=plain, and a tile of 32 rows, at most 1280 "
                "columns of weights and at most 128 of K");
  rules.require(
      !s.foldScales ||
          (isa<FmaAttr, InnerAttr>(instruction) && !product.isInteger()),
      "fold=yes needs instruction=fma or inner, and a floating-point sum");
  requireFit(rules, s, work);
  rules.require(s.gating != Gating::Shared, "gating=shared is for GPUs");
  int64_t products = work.isGated ? 2 : 1;
  int64_t stagedRows =
      s.copy == CopyMethod::Plain ? s.tile[kColumn] * products : 0;
  if (!readsLhsInPlace(s, info, work))
    stagedRows += s.tile[kRow] * (s.gating == Gating::TwoPass ? 2 : 1);
  // One more tile of the result's size is for an epilogue that finds scales.
  int64_t results = products + (work.block > 1 ? 1 : 0);
  rules.require(stagedRows * s.tileK * s.stages *
                            getElementBits(info.lhsElement) / 8 +
                        results * s.tile[kRow] * s.tile[kColumn] * 4 <=
                    kMostTileBytes,
                "the tiles must fit in 512 KiB");
  return rules.takeError();
}
