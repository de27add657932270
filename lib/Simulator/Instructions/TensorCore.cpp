#include "TensorCore.h"

#include "Swizzle.h"

#include <cmath>
#include <cstring>

namespace mlir::qgemm::simulator {

/// Lane `l` has 4 bytes of row l / 4 in each register, from byte 4 * (l % 4).
/// The registers go down the rows by 8 first, and then along K by 16 bytes.
std::vector<Factors::Row> Factors::gather(Warp &warp,
                                          ArrayRef<Register> fragment) {
  size_t down = fragment.size() / 2;
  std::vector<Row> rows(8 * down);
  for (size_t i = 0; i < fragment.size(); ++i)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      std::memcpy(&rows[i % down * 8 + lane / 4][i / down * 16 + lane % 4 * 4],
                  &warp[fragment[i]][lane], 4);
  return rows;
}

/// The power of two that a normal number's exponent stands for.
static double dropFraction(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0x7FFULL << 52);
}

static double getPower(double value, double leastNormal) {
  return value == 0 || !std::isfinite(value)
             ? 0
             : std::max(dropFraction(value), leastNormal);
}

static double getLeastNormal(Type type) {
  return type.isFloat() ? std::ldexp(1.0, 1 - type.getBias()) : 1;
}

Factors::Factors(ArrayRef<Row> codes, Type type, unsigned shift)
    : rows(codes.size()), depth(8 * kDepthBytes / type.bits),
      values(size_t{rows} * depth), powers(values.size()) {
  double leastNormal = getLeastNormal(type);
  for (unsigned row = 0; row < rows; ++row) {
    for (unsigned k = 0; k < depth; ++k) {
      const uint8_t *bytes = &codes[row][k * type.bits / 8];
      unsigned code = bytes[0] | (type.bits == 16 ? bytes[1] << 8 : 0);
      double value = type.decode(code >> (k * type.bits % 8 + shift));
      values[k * rows + row] = value;
      powers[k * rows + row] = getPower(value, leastNormal);
    }
  }
}

void Factors::scale(unsigned row, unsigned block, unsigned blocks,
                    double factor) {
  for (unsigned k = block * depth / blocks; k < (block + 1) * depth / blocks;
       ++k) {
    values[k * rows + row] *= factor;
    powers[k * rows + row] *= getPower(factor, 0);
  }
}

void Factors::negate() {
  for (double &value : values)
    value = -value;
}

double decodeScale(uint8_t code, bool isE4M3) {
  static const Type kE4M3 = *Type::find("e4m3");
  if (isE4M3)
    return kE4M3.decode(code & 0x7F);
  return code == 0xFF ? NAN : std::ldexp(1.0, code - 127);
}

MatrixDescriptor::MatrixDescriptor(uint64_t bits, uint32_t swizzleBytes)
    : start((bits & 0x3FFF) << 4), leadingBytes((bits >> 16 & 0x3FFF) << 4),
      strideBytes((bits >> 32 & 0x3FFF) << 4), baseOffset(bits >> 49 & 7),
      swizzleBytes(swizzleBytes) {}

/// The manual's canonical layouts. Each is made of atoms of 8 lines, which are
/// rows if it is K-major and else values of K, and are as long as the swizzle.
std::vector<Factors::Row> MatrixDescriptor::read(Warp &warp, unsigned lane,
                                                 unsigned firstRow,
                                                 unsigned rows, bool isKMajor,
                                                 unsigned elementBytes,
                                                 Epoch end) const {
  std::vector<Factors::Row> codes(rows);
  uint32_t lineBytes = std::max(swizzleBytes, kSwizzleUnit);
  uint32_t along = leadingBytes, across = strideBytes;
  if (!isKMajor && !swizzleBytes)
    std::swap(along, across);
  auto readUnit = [&](uint32_t line, uint32_t byte) -> const uint8_t * {
    uint32_t address = start + line / 8 * across + line % 8 * lineBytes +
                       byte / lineBytes * along + byte % lineBytes;
    uint32_t origin = baseOffset << 7;
    SharedSpan unit = warp.findShared(
        lane, Space::Shared, swizzle(address - origin, swizzleBytes) + origin,
        kSwizzleUnit, kSwizzleUnit);
    if (!unit)
      return nullptr;
    warp.access(lane, unit, false, end, Proxy::Async);
    return unit.getData();
  };

  if (isKMajor) {
    for (unsigned row = 0; row < rows; ++row)
      for (unsigned byte = 0; byte < depthBytes; byte += kSwizzleUnit)
        if (const uint8_t *unit = readUnit(firstRow + row, byte))
          std::copy_n(unit, kSwizzleUnit, &codes[row][byte]);
    return codes;
  }
  unsigned perUnit = kSwizzleUnit / elementBytes;
  for (unsigned k = 0; k < kDepthBytes / elementBytes; ++k)
    for (unsigned row = 0; row < rows; row += perUnit)
      if (const uint8_t *unit = readUnit(k, (firstRow + row) * elementBytes))
        for (unsigned i = 0; i < perUnit && row + i < rows; ++i)
          std::copy_n(unit + i * elementBytes, elementBytes,
                      &codes[row + i][k * elementBytes]);
  return codes;
}

static constexpr unsigned kColumns = 8;
using Doubles = double __attribute__((vector_size(kColumns * sizeof(double))));

/// One row of A times kColumns of B. Every number on the way is exact, apart
/// from `plain`, which is only used for integers and for what is not finite.
static void multiplyStrip(const Factors &a, const Factors &b, unsigned row,
                          unsigned column, Type type, Accumulation accumulation,
                          uint32_t *sums) {
  using Integers =
      int32_t __attribute__((vector_size(kColumns * sizeof(int32_t))));
  // Below every term that is not zero, so that nothing is divided by zero.
  constexpr double kFloor = 0x1p-600;
  double leastNormal = getLeastNormal(type);
  Doubles old, largest, theirs;
  for (unsigned i = 0; i < kColumns; ++i) {
    old[i] = type.decode(sums[i]);
    largest[i] = std::max(getPower(old[i], leastNormal), kFloor);
  }
  Doubles plain = old;
  for (unsigned k = 0; k < a.depth; ++k) {
    std::memcpy(&theirs, &b.values[k * b.rows + column], sizeof(theirs));
    plain += theirs * a.values[k * a.rows + row];
    std::memcpy(&theirs, &b.powers[k * b.rows + column], sizeof(theirs));
    theirs *= a.powers[k * a.rows + row];
    largest = largest > theirs ? largest : theirs;
  }
  if (!type.isFloat()) {
    for (unsigned i = 0; i < kColumns; ++i)
      sums[i] = static_cast<int64_t>(
          accumulation.saturates
              ? std::clamp<double>(plain[i], INT32_MIN, INT32_MAX)
              : plain[i]);
    return;
  }

  // A conversion cuts toward zero.
  Doubles perUnit = static_cast<double>(1 << accumulation.termBits) / largest;
  Doubles total = __builtin_convertvector(
      __builtin_convertvector(old * perUnit, Integers), Doubles);
  for (unsigned k = 0; k < a.depth; ++k) {
    std::memcpy(&theirs, &b.values[k * b.rows + column], sizeof(theirs));
    theirs = theirs * a.values[k * a.rows + row] * perUnit;
    total += __builtin_convertvector(__builtin_convertvector(theirs, Integers),
                                     Doubles);
  }
  total /= perUnit;
  for (unsigned i = 0; i < kColumns; ++i) {
    double sum = plain[i];
    if (std::isfinite(sum))
      sum = std::bit_cast<double>(std::bit_cast<uint64_t>(double{total[i]}) &
                                  ~0ULL << (52 - accumulation.sumBits));
    sums[i] = type.encode(sum);
  }
}

void multiply(const Factors &a, const Factors &b, Type type,
              Accumulation accumulation, MutableArrayRef<uint32_t> sums) {
  for (unsigned column = 0; column < b.rows; column += kColumns)
    for (unsigned row = 0; row < a.rows; ++row)
      multiplyStrip(a, b, row, column, type, accumulation,
                    &sums[row * b.rows + column]);
}

/// Where a lane's element is among the sums. Lane `l` has the columns 2 * (l %
/// 4) and the next of row l / 4, then of the row 8 below, and so on by 8
/// columns.
static size_t locateSum(unsigned lane, size_t element, size_t columns) {
  return (lane / 4 + element / 2 % 2 * 8) * columns + element / 4 * 8 +
         lane % 4 * 2 + element % 2;
}

std::vector<uint32_t> gatherSums(Warp &warp, ArrayRef<Register> fragment,
                                 Type type) {
  size_t packed = 32 / type.bits, elements = fragment.size() * packed;
  std::vector<uint32_t> sums(elements * kWarpSize);
  for (size_t i = 0; i < elements; ++i)
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      sums[locateSum(lane, i, 2 * elements)] =
          type.truncate(warp[fragment[i / packed]][lane] >> i % packed * 16);
  return sums;
}

void scatterSums(Warp &warp, ArrayRef<Register> fragment, Type type,
                 ArrayRef<uint32_t> sums) {
  size_t packed = 32 / type.bits, elements = fragment.size() * packed;
  for (size_t i = 0; i < elements; ++i) {
    uint64_t *held = warp[fragment[i / packed]];
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      uint64_t sum = sums[locateSum(lane, i, 2 * elements)];
      held[lane] = i % packed ? held[lane] | sum << 16 : sum;
    }
  }
}

} // namespace mlir::qgemm::simulator
