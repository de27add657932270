// `mma.sync` with M = 16 and N = 8, with or without block scales.

#include "TensorCore.h"

namespace mlir::qgemm::simulator {
namespace {

/// One side's scales, and the selectors of the bytes and the lanes that count.
struct Scales {
  Scales() = default;
  explicit Scales(Decoder &d)
      : data(d.needValue()), selectors(d.needVector(2)) {}

  /// Of each four lanes, a pair has A's rows 8 apart, and one has B's column.
  void apply(Warp &warp, Factors &factors, unsigned blocks, bool isE4M3) const {
    unsigned perQuad = factors.rows / 8;
    uint16_t byte = warp[selectors[0]][0], thread = warp[selectors[1]][0];
    if (byte % blocks || byte >= 4 || thread * perQuad >= 4)
      return warp.fail(0, "a selector of block scales is out of range");
    for (unsigned row = 0; row < factors.rows; ++row) {
      uint64_t codes = warp[data][row % 8 * 4 + thread * perQuad + row / 8];
      for (unsigned block = 0; block < blocks; ++block)
        factors.scale(row, block, blocks,
                      decodeScale(codes >> 8 * (byte + block), isE4M3));
    }
  }

  Register data = kSink;
  ArrayRef<Register> selectors;
};

Action decodeMma(Decoder &d) {
  d.needWholeWarp();
  d.need({"row", "col"});
  auto [m, n, k] = d.needShape();
  Type sum = d.needType(), left = d.needType(), right = d.needType(),
       addend = d.needType();
  // In these kinds FP4 takes a byte, and lies in the middle of it.
  bool isPadded = d.takeAny({"kind::f8f6f4", "kind::mxf8f6f4"}) >= 0;
  d.takeAny({"kind::mxf4", "kind::mxf4nvf4"});
  auto pad = [&](Type &type) {
    return isPadded && std::exchange(type.bits, 8) == 4 ? 2U : 0U;
  };
  unsigned leftShift = pad(left), rightShift = pad(right);
  d.require(m == kWarpRows && n == 8 && k * left.bits == 8 * kDepthBytes &&
            left.bits == right.bits && left.bits <= 16 &&
            left.isFloat() == sum.isFloat() &&
            right.isFloat() == sum.isFloat() && sum.bits == addend.bits &&
            (sum.bits == 16 || sum.bits == 32));
  ArrayRef<Register> results = d.needVector(sum.bits / 8), a = d.needVector(4),
                     b = d.needVector(2), c = d.needVector(sum.bits / 8);

  Accumulation accumulation = kFullPrecision;
  accumulation.saturates = d.take("satfinite");
  unsigned blocks = 0;
  bool isE4M3 = false;
  Scales leftScales, rightScales;
  if (d.take("block_scale")) {
    blocks = d.takeNumber("scale_vec::", "X");
    blocks = blocks ? blocks : k / 32;
    isE4M3 = d.needAny({"ue8m0", "ue4m3"});
    d.require(k >= 32 && (blocks == k / 32 || (blocks == 4 && k == 64)));
    leftScales = Scales(d);
    rightScales = Scales(d);
  }
  return [=](Warp &warp, Mask) {
    Factors lhs(Factors::gather(warp, a), left, leftShift),
        rhs(Factors::gather(warp, b), right, rightShift);
    if (blocks) {
      leftScales.apply(warp, lhs, blocks, isE4M3);
      rightScales.apply(warp, rhs, blocks, isE4M3);
    }
    std::vector<uint32_t> sums = gatherSums(warp, c, sum);
    multiply(lhs, rhs, sum, accumulation, sums);
    scatterSums(warp, results, sum, sums);
  };
}

} // namespace

ArrayRef<Opcode> getMmaSyncOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"mma", decodeMma}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
