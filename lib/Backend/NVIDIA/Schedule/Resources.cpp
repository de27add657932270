// The shared memory and the registers that a schedule takes.

#include "SharedBuffers.h"
#include "Tcgen05.h"
#include "TmaBoxes.h"
#include "qgemm/Support/Emitter.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static int64_t countScaleBytes(const Grid &grid, Point origin, Point shape) {
  int64_t entries = 1;
  for (unsigned axis : {kRow, kColumn})
    if (!grid.block.isWhole(axis))
      entries *= shape[axis] /
                 std::gcd(std::gcd(grid.block.getSize(axis), origin[axis]),
                          shape[axis]);
  int64_t bytes = llvm::divideCeilSigned(
      getElementTypeOrSelf(grid.values).getIntOrFloatBitWidth(), 8);
  return llvm::divideCeilSigned(entries * bytes, Swizzle::kChunkBytes) *
         Swizzle::kChunkBytes;
}

static int64_t countScaleBytes(const Operand &side, Point shape) {
  int64_t bytes = 0;
  side.forEachGrid([&](StringRef keyword, const Grid &grid) {
    // High bits are staged like data, and at worst in rows of whole chunks.
    if (keyword == "high")
      bytes +=
          shape[kRow] *
          std::max(shape[kColumn] * getElementBits(grid.values.getType()) / 8,
                   Swizzle::kChunkBytes);
    else if (keyword != "scale" || !isConstantAlongK(grid) ||
             !side.minimums.empty())
      bytes += countScaleBytes(grid, side.origin, shape);
  });
  return bytes;
}

/// None for a product that the instruction does not take.
static int64_t countScaleChunkBytes(const Workload &work, Point shape) {
  int64_t block = getNativeScaleBlock(work.product);
  return llvm::divideCeilSigned(shape[kRow], kScaleChunkRows) *
         kScaleChunkRows * (block ? shape[kColumn] / block : 0);
}

int64_t nvidia::countStageBytes(const Schedule &s, const Workload &work,
                                bool isRhs) {
  const Operand &side = isRhs ? work.product.rhs : work.product.lhs;
  Point shape = {s.tile[isRhs ? kColumn : kRow], s.tileK};
  unsigned bits = side.getElementType().getIntOrFloatBitWidth();
  int64_t bytes = shape[kRow] * s.tileK * llvm::bit_ceil(bits) / 8;
  int64_t step = isRhs ? work.rowStep : 1;
  if (s.uses<Tcgen05BlockScaleAttr>())
    return shape[kRow] * s.tileK * getOperandBits(s, work) / 8 +
           countScaleChunkBytes(work, shape);
  if (usesTcgen05(s))
    return bytes + countScaleBytes(side, shape) * step;
  // A slice or a group may not start on a box, and then gets the plain stage.
  bool isBoxed = isRhs && side.origin[kRow] % shape[kRow] == 0;
  if (std::optional<TmaBoxes> boxes =
          TmaBoxes::of(isRhs ? work.rhsLayout : work.lhsLayout, bits,
                       {shape[kRow] * step, s.tileK}))
    bytes = std::max(boxes->count * boxes->rows * boxes->bytes,
                     isBoxed ? 0 : bytes);
  return bytes + countScaleBytes(side, shape) * step;
}

int64_t nvidia::countSharedBytes(const Schedule &s, const Workload &work) {
  int64_t lhs = countStageBytes(s, work, false),
          rhs = countStageBytes(s, work, true);
  // The two weights' scales may differ in shape, and then have a buffer each.
  int64_t scales = work.isGated ? countScaleBytes(work.product.rhs,
                                                  {s.tile[kColumn], s.tileK})
                                : 0;
  int64_t bytes =
      s.getLhsStages() * lhs + countPipelineBarrierBytes(s.getLhsStages()) +
      s.stages * (rhs + (s.gating == Gating::Together ? rhs : scales));
  if (s.gating == Gating::TwoPass) {
    auto [rows, columns] = getAccumulatorBufferShape(s.tile);
    bytes += rows * columns * 4;
  }
  if (s.gating == Gating::Shared)
    bytes += countPipelineBarrierBytes(s.stages);
  if (usesTcgen05(s))
    bytes += countPipelineBarrierBytes(TensorMemoryPlan::kMostStages) +
             kTensorMemoryAddressBytes;

  int64_t warps = s.warps[kRow] * s.warps[kColumn],
          results = s.tile[kRow] * s.tile[kColumn];
  // Warps that share a block of the result trade their maxima, in a buffer for
  // each of their strips.
  auto [height, width] = getStrip(s);
  bool trades = work.block > width;
  if (trades)
    bytes += results / width * 4 * (results / (warps * height * width));
  if (s.splitK > 1) {
    SplitKBuffers split(s, trades ? 1 : s.splitK,
                        results / warps * (work.isGated ? 8 : 4));
    bytes += split.partialTileBytes + split.barrierBytes;
  }
  if (s.store != CopyMethod::Direct)
    for (int64_t bits : work.resultBits)
      bytes += s.countConsumers() * results * llvm::divideCeilSigned(bits, 8);
  return bytes;
}

int64_t nvidia::getSharedLimit(const Schedule &s, const Target &target) {
  return (getArchitecture(target).sharedBytes + kReservedSharedBytes) /
             s.blocks -
         kReservedSharedBytes;
}

int64_t nvidia::countRegisters(const Schedule &s, const Workload &work) {
  constexpr int64_t kOthers = 28;
  int64_t accumulators = work.isGated && s.gating != Gating::TwoPass ? 2 : 1;
  int64_t width = getStrip(s)[1 - getStripAxis(s)];
  int64_t totals =
      accumulators * s.tile[kRow] * s.tile[kColumn] / getComputeThreads(s);
  int64_t registers = kOthers + totals;
  bool hasPartials = usesTcgen05(s) ? promotesFromTensorMemory(s, work)
                                    : hasPartialAccumulators(s, work);
  // Totals that have one use leave tensor memory a strip at a time.
  if (usesTcgen05(s) && !hasPartials && s.splitK == 1 && work.block == 1 &&
      work.resultBits.size() == 1 && !work.readsMatrix)
    registers -= totals / 2;
  // Beside a partial accumulator are the scales of its columns, where those
  // differ.
  const Operand &second = s.swapOperands ? work.product.lhs : work.product.rhs;
  bool scalesColumns = llvm::any_of(second.scales, [](const Grid &scale) {
    return !isConstantAlongK(scale) && scale.block.getRows() == 1;
  });
  if (hasPartials)
    registers += width * kWarpRows / kWarpSize *
                 (s.overlap == Overlap::Mma ? 2 : 1) * (scalesColumns ? 3 : 2) /
                 2;
  // A step's first operand, where it is decoded.
  if (!usesTcgen05(s) && !isReady(s, work, s.swapOperands))
    registers += (s.overlap == Overlap::None ? 1 : 2) *
                 countTerms(s, work, s.swapOperands) * s.getStep() *
                 getOperandBits(s, work) / 64;
  // The same for the second, which all of a warp's strips share.
  if (!usesTcgen05(s) && !isReady(s, work, !s.swapOperands))
    registers += 2 * width * s.getStep() * getOperandBits(s, work) / 1024;
  // The other blocks' partial tiles are read all at once.
  return std::max(registers, s.splitK > 2 ? kOthers + 2 * totals : 0);
}
