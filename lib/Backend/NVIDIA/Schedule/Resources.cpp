// The shared memory and the registers that a schedule takes.

#include "SharedBuffers.h"
#include "Tcgen05.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

int64_t nvidia::countSharedBytes(const Schedule &s, const Workload &work) {
  return planSharedMemory(s, work).countBytes();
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
  const auto &[lhs, rhs] = work.product;
  int64_t halves = scalesEachRow(s.swapOperands ? lhs : rhs) ? 3 : 2;
  // If its rows' differ too, all their products are made while the MMA runs.
  if (s.uses<WgmmaAttr>() && isReady(s, work, s.swapOperands) &&
      scalesEachRow(lhs) && scalesEachRow(rhs))
    halves = 4;
  if (hasPartials)
    registers += width * kWarpRows / kWarpSize *
                 (sumsMinimumsApart(s, work.product.rhs) ? 2 : 1) *
                 (s.overlap == Overlap::Mma ? 2 : 1) * halves / 2;
  // A step's first operand, where it is decoded.
  if (!usesTcgen05(s) && !isReady(s, work, s.swapOperands))
    registers += (s.overlap == Overlap::None ? 1 : 2) *
                 countTerms(s, work, s.swapOperands) * s.getStep() *
                 getOperandBits(s, work) / 64;
  // Short steps that overlap load a whole stage's codes and scales ahead.
  if (s.overlap == Overlap::Mma && hasPartials &&
      s.getStep() < kPromotionInterval && !isReady(s, work, s.swapOperands))
    registers +=
        2 * s.tileK / s.getStep() +
        s.tileK *
            getElementBits((s.swapOperands ? rhs : lhs).getElementType()) / 64;
  // The second operand, where it is decoded, which all of a warp's strips
  // share.
  if (!usesTcgen05(s) && !isReady(s, work, !s.swapOperands))
    registers += 2 * width * s.getStep() * getOperandBits(s, work) / 1024;
  // The other blocks' partial tiles are read all at once.
  return std::max(registers, s.splitK > 2 ? kOthers + 2 * totals : 0);
}
