// `tcgen05.mma` with M = 128 and both operands in shared memory, and the
// `tcgen05.cp` that brings it block scales. Those of one thread run in order.

#include "TensorCore.h"

#include <cstring>

namespace mlir::qgemm::simulator {
namespace {

enum class Kind : uint8_t { F16, F8F6F4, I8, MxF8F6F4, MxF4, MxF4NvF4 };

using Words = std::array<uint32_t, kWarpSize>;

/// What one thread has issued.
struct Operation {
  Operation(Warp &warp, unsigned lane)
      : warp(warp), lane(lane), end(warp.enqueue(lane, Queue::TensorCore)) {}

  /// The lanes of one of four warps, in a column from `address`.
  uint8_t *find(uint32_t address, unsigned quarter, unsigned column,
                bool isWrite) const {
    Access access = warp.describeAccess(lane, end, isWrite);
    access.isPipelined = true;
    return warp.block.tensor.access(
        warp, access,
        address + column + (quarter * kWarpSize << TensorMemory::kLaneShift));
  }
  Words read(uint32_t address, unsigned quarter, unsigned column) const {
    Words words = {};
    if (const uint8_t *source = find(address, quarter, column, false))
      std::memcpy(words.data(), source, sizeof(words));
    return words;
  }
  void write(uint32_t address, unsigned quarter, unsigned column,
             const Words &words) const {
    if (uint8_t *target = find(address, quarter, column, true))
      std::memcpy(target, words.data(), sizeof(words));
  }

  MatrixDescriptor describe(Register descriptor) const {
    constexpr uint32_t kSwizzleBytes[] = {0, 128, 64, 32};
    uint64_t bits = warp[descriptor][lane];
    if ((bits >> 46 & 7) != 1 || bits >> 52 & 0x3FF)
      warp.fail(lane,
                "the simulator does not know this kind of matrix descriptor");
    return {bits, kSwizzleBytes[bits >> 62]};
  }

  Warp &warp;
  unsigned lane;
  Epoch end;
};

/// The instruction descriptor.
struct Shape {
  unsigned get(unsigned first, unsigned count) const {
    return bits >> first & ((1U << count) - 1);
  }
  bool isScaled() const { return kind >= Kind::MxF8F6F4; }
  unsigned getM() const {
    return isScaled() ? get(27, 2) << 7 : get(24, 5) << 4;
  }
  unsigned getN() const { return get(17, 6) << 3; }
  bool isTransposed(unsigned side) const { return get(15 + side, 1); }

  /// Side 0 is A, and side 1 is B.
  std::optional<Type> getElement(unsigned side) const {
    static constexpr const char *kNames[][8] = {
        {"f16", "bf16"}, {"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"},
        {"u8", "s8"},    {"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"},
        {"", "e2m1"},    {"", "e2m1"}};
    return Type::find(kNames[static_cast<size_t>(kind)][get(7 + 3 * side, 3)]);
  }
  std::optional<Type> getSum() const {
    constexpr const char *kNames[] = {"f16", "f32", "s32", ""};
    return isScaled() ? kF32 : Type::find(kNames[get(4, 2)]);
  }
  /// Sparsity, saturation and K = 96 are not.
  bool isKnown() const {
    return getM() == TensorMemory::kLanes && getN() >= 8 && getN() <= 256 &&
           getElement(0) && getElement(1) && getSum() &&
           getSum()->isFloat() == (kind != Kind::I8) && !get(2, 2) &&
           !get(31, 1);
  }

  Kind kind;
  uint32_t bits;
};

/// Each 16 bytes start with 16 elements of FP4 or FP6, and end in padding.
void spreadToBytes(Factors::Row &row, unsigned bits) {
  Factors::Row packed = row;
  for (unsigned k = 0; k < row.size(); ++k) {
    const uint8_t *pair = &packed[k / 16 * 16 + k % 16 * bits / 8];
    row[k] = (pair[0] | pair[1] << 8) >> k * bits % 8 & ((1U << bits) - 1);
  }
}

Factors readOperand(const Operation &op, Shape shape, unsigned side,
                    Register descriptor, unsigned firstRow, unsigned rows) {
  Type type = *shape.getElement(side);
  unsigned bits =
      type.isFloat() ? 1 + type.exponentBits + type.fractionBits : 8;
  if (bits < 8 && shape.isTransposed(side))
    op.warp.fail(op.lane, "FP4 and FP6 must be K-major");
  std::vector<Factors::Row> codes =
      op.describe(descriptor)
          .read(op.warp, op.lane, firstRow, rows, !shape.isTransposed(side),
                std::max(type.getBytes(), 1U), op.end);
  if (bits < 8 && shape.kind < Kind::MxF4) {
    type.bits = 8;
    for (Factors::Row &row : codes)
      spreadToBytes(row, bits);
  }
  Factors factors(codes, type);
  if (shape.get(13 + side, 1))
    factors.negate();
  return factors;
}

/// The word in lane r % 32 of column r / 32 has the scales of row r. Each
/// quarter of the lanes has a copy, which its rows of the result use.
void applyScales(const Operation &op, Shape shape, unsigned side,
                 uint32_t address, unsigned quarter, unsigned blocks,
                 Factors &factors) {
  unsigned firstByte = shape.get(side ? 4 : 29, 2);
  if (firstByte % blocks)
    return op.warp.fail(op.lane, "a selector of block scales is out of range");
  Words words;
  for (unsigned row = 0; row < factors.rows; ++row) {
    if (row % kWarpSize == 0)
      words = op.read(address, quarter, side ? row / kWarpSize : quarter);
    for (unsigned block = 0; block < blocks; ++block)
      factors.scale(
          row, block, blocks,
          decodeScale(words[row % kWarpSize] >> 8 * (firstByte + block),
                      !shape.get(23, 1)));
  }
}

void accumulate(const Operation &op, const Factors &a, const Factors &b,
                Type type, uint32_t address, unsigned quarter, bool keeps) {
  std::vector<uint32_t> sums(size_t{kWarpSize} * b.rows);
  for (unsigned column = 0; keeps && column < b.rows; ++column) {
    Words words = op.read(address, quarter, column);
    for (unsigned row = 0; row < kWarpSize; ++row)
      sums[row * b.rows + column] = words[row];
  }
  multiply(a, b, type, kFullPrecision, sums);
  for (unsigned column = 0; column < b.rows; ++column) {
    Words words;
    for (unsigned row = 0; row < kWarpSize; ++row)
      words[row] = sums[row * b.rows + column];
    op.write(address, quarter, column, words);
  }
}

Action decodeMma(Decoder &d) {
  d.need({"cta_group::1"});
  auto kind = static_cast<Kind>(
      d.needAny({"kind::f16", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4",
                 "kind::mxf4", "kind::mxf4nvf4"}));
  Address result = d.needAddress();
  Register a = d.needValue(), b = d.needValue(), descriptor = d.needValue();
  unsigned blocks = 0;
  std::array<Address, 2> scales;
  if (Shape{kind}.isScaled()) {
    d.need({"block_scale"});
    unsigned depth = kind == Kind::MxF8F6F4 ? 32 : 64,
             block = d.takeNumber("block");
    blocks = d.takeNumber("scale_vec::", "X");
    blocks = blocks ? blocks : depth / (block ? block : 32);
    d.require(blocks == depth / 32 || (blocks == 4 && kind == Kind::MxF4NvF4));
    scales = {d.needAddress(), d.needAddress()};
  }
  Register keeps = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      Shape shape{kind, static_cast<uint32_t>(warp[descriptor][lane])};
      if (!shape.isKnown())
        return warp.fail(
            lane, "the simulator does not know the instruction descriptor 0x" +
                      Twine::utohexstr(shape.bits));
      Operation op(warp, lane);
      Factors columns = readOperand(op, shape, 1, b, 0, shape.getN());
      for (unsigned quarter = 0; quarter < 4; ++quarter) {
        Factors lhs = readOperand(op, shape, 0, a, quarter * kWarpSize,
                                  kWarpSize),
                rhs = columns;
        for (unsigned side = 0; blocks && side < 2; ++side)
          applyScales(op, shape, side, scales[side].in(warp, lane), quarter,
                      blocks, side ? rhs : lhs);
        accumulate(op, lhs, rhs, *shape.getSum(), result.in(warp, lane),
                   quarter, warp[keeps][lane] & 1);
      }
    }
  };
}

/// 32 rows of 16 bytes go to four columns, in every quarter of the lanes.
Action decodeCopy(Decoder &d) {
  d.need({"cta_group::1", "32x128b", "warpx4"});
  Address target = d.needAddress();
  Register source = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      Operation op(warp, lane);
      MatrixDescriptor matrix = op.describe(source);
      matrix.depthBytes = 16;
      std::vector<Factors::Row> rows =
          matrix.read(warp, lane, 0, kWarpSize, true, 1, op.end);
      for (unsigned column = 0; column < 4; ++column) {
        Words words;
        for (unsigned row = 0; row < kWarpSize; ++row)
          std::memcpy(&words[row], &rows[row][4 * column], 4);
        for (unsigned quarter = 0; quarter < 4; ++quarter)
          op.write(target.in(warp, lane), quarter, column, words);
      }
    }
  };
}

} // namespace

ArrayRef<Opcode> getTcgen05MmaOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"tcgen05.mma", decodeMma},
                                        {"tcgen05.cp", decodeCopy}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
