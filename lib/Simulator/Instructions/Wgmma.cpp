// Hopper's `wgmma`. Each warp of a warpgroup computes its own 16 rows as soon
// as it issues the instruction. A kernel could only tell by using the operands
// before it has waited, and that is reported.

#include "TensorCore.h"

namespace mlir::qgemm::simulator {
namespace {

struct Side {
  Factors read(Warp &warp, unsigned firstRow, unsigned rows, Epoch end) const {
    constexpr uint32_t kSwizzleBytes[] = {0, 128, 64, 32};
    uint64_t bits = warp[descriptor][0];
    if (fragment.empty() &&
        std::count(warp[descriptor], warp[descriptor] + kWarpSize, bits) !=
            kWarpSize)
      warp.fail(0, "the lanes of a warp have different matrix descriptors");
    Factors factors(fragment.empty()
                        ? MatrixDescriptor(bits, kSwizzleBytes[bits >> 62])
                              .read(warp, 0, firstRow, rows, !isTransposed,
                                    type.getBytes(), end)
                        : Factors::gather(warp, fragment),
                    type);
    if (isNegated)
      factors.negate();
    return factors;
  }

  Type type;
  ArrayRef<Register> fragment;
  Register descriptor = kSink;
  bool isNegated = false, isTransposed = false;
};

Action decodeMma(Decoder &d) {
  constexpr unsigned kWarps = 4;
  d.needWholeWarp();
  d.instruction.kind = Instruction::Kind::Wgmma;
  auto [m, n, k] = d.needShape();
  Type sum = d.needType();
  Side a{d.needType()}, b{d.needType()};
  d.require(m == kWarps * kWarpRows && n >= 8 && n <= 256 && n % 8 == 0 &&
            k * a.type.bits == 8 * kDepthBytes && a.type.bits == b.type.bits &&
            (k == 16 || k == 32) && a.type.isFloat() == sum.isFloat() &&
            b.type.isFloat() == sum.isFloat() &&
            (sum.bits == 16 || sum.bits == 32));
  ArrayRef<Register> accumulators = d.needVector(n * sum.bits / 64);
  if (d.isNext(Operand::Kind::Vector))
    a.fragment = d.needVector(4);
  else
    a.descriptor = d.needValue();
  b.descriptor = d.needValue();
  Register keeps = d.needValue();
  for (Side *side : {&a, &b})
    side->isNegated = sum.isFloat() && d.needConstant() < 0;
  for (Side *side : {&a, &b})
    side->isTransposed = k == 16 && side->fragment.empty() && d.needConstant();
  Accumulation accumulation = k == 32 ? kHopperFp8 : kFullPrecision;
  accumulation.saturates = d.take("satfinite");

  return [=](Warp &warp, Mask) {
    Epoch end = warp.wgmma.issue(warp, accumulators, a.fragment);
    unsigned firstRow = warp.getIndexInBlock() % kWarps * kWarpRows;
    std::vector<uint32_t> sums = warp[keeps][0] & 1
                                     ? gatherSums(warp, accumulators, sum)
                                     : std::vector<uint32_t>(kWarpRows * n);
    Factors lhs = a.read(warp, firstRow, kWarpRows, end);
    multiply(lhs, b.read(warp, 0, n, end), sum, accumulation, sums);
    scatterSums(warp, accumulators, sum, sums);
  };
}

Action decodeFence(Decoder &d) {
  d.needWholeWarp();
  return [](Warp &warp, Mask) { warp.wgmma.fence(); };
}

Action decodeCommit(Decoder &d) {
  d.needWholeWarp();
  return [](Warp &warp, Mask) { warp.wgmma.commit(); };
}

Action decodeWait(Decoder &d) {
  d.needWholeWarp();
  int64_t pending = d.needConstant();
  d.require(pending >= 0 && pending < 1 << 16);
  return [=](Warp &warp, Mask) { warp.wgmma.wait(warp, pending); };
}

} // namespace

ArrayRef<Opcode> getWgmmaOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"wgmma.mma_async", decodeMma},
                                        {"wgmma.fence", decodeFence},
                                        {"wgmma.commit_group", decodeCommit},
                                        {"wgmma.wait_group", decodeWait}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
