// Every number on the way is exact in f32, so only the conversion to integers
// and the last mask drop bits.

#include "Wgmma.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

/// What the tensor core keeps, below the largest term's exponent and of a sum.
static constexpr int kKeptBits = 13;
static constexpr int32_t kExponentMask = 0x7F800000,
                         kKeptMask = -(1 << (23 - kKeptBits));

Wgmma::Panel::Panel(const Matrix &codes, int64_t firstRow, int64_t endRow)
    : codes(codes), firstRow(firstRow), rows(endRow - firstRow) {
  const Element &element = codes.getElement();
  for (auto [code, value, power] : llvm::enumerate(values, powers)) {
    value = element.decode(code);
    // A subnormal has the exponent of the smallest normal number.
    power =
        value == 0 || !std::isfinite(value)
            ? 0
            : std::ldexp(1.0F, std::max(std::ilogb(value), 1 - element.bias));
  }
}

void Wgmma::Panel::load(int64_t first, int64_t length) {
  factors.assign(llvm::divideCeil(rows, kLanes) * length, {});
  isFinite.assign(rows, true);
  int64_t present = std::min(length, codes.getColumns() - first);
  for (int64_t row = 0; row < rows; ++row) {
    Factors *strip = &factors[row / kLanes * length];
    for (int64_t k = 0; k < present; ++k) {
      Code code = codes.getCode(firstRow + row, first + k);
      if (std::isfinite(values[code]))
        strip[k].values[row % kLanes] = values[code];
      else
        isFinite[row] = false;
      strip[k].powers[row % kLanes] = powers[code];
    }
  }
}

Wgmma::Wgmma(const Matrix &lhs, const Matrix &rhs, const Tile &tile)
    : lhs(lhs, tile.first[kRow], tile.end[kRow]),
      rhs(rhs, tile.first[kColumn], tile.end[kColumn]) {}

/// One instruction, for one row of lhs and kLanes rows of rhs.
void Wgmma::accumulate(const Factors *row, int64_t lane, const Factors *columns,
                       Floats &sums) {
  using Integers = int32_t __attribute__((vector_size(sizeof(Floats))));
  // Below every term that is not zero, so that nothing is divided by zero.
  constexpr float kFloor = 0x1p-60F;

  auto largest = __builtin_bit_cast(Floats, __builtin_bit_cast(Integers, sums) &
                                                kExponentMask);
  largest = largest > kFloor ? largest : kFloor;
  for (int64_t k = 0; k < kDepth; ++k) {
    Floats power = row[k].powers[lane] * columns[k].powers;
    largest = largest > power ? largest : power;
  }

  // A conversion cuts toward zero.
  Floats perUnit = float{1 << kKeptBits} / largest;
  auto units = __builtin_convertvector(sums * perUnit, Integers);
  for (int64_t k = 0; k < kDepth; ++k)
    units += __builtin_convertvector(
        row[k].values[lane] * columns[k].values * perUnit, Integers);

  Floats total = __builtin_convertvector(units, Floats) / perUnit;
  sums = __builtin_bit_cast(Floats,
                            __builtin_bit_cast(Integers, total) & kKeptMask);
}

/// An infinity or a NaN follows IEEE 754, and the finite terms do not matter.
float Wgmma::multiplyNonFinite(int64_t m, int64_t n, int64_t first,
                               int64_t length) const {
  float sum = 0;
  for (int64_t k = first; k < std::min(first + length, lhs.codes.getColumns());
       ++k)
    sum += lhs.values[lhs.codes.getCode(lhs.firstRow + m, k)] *
           rhs.values[rhs.codes.getCode(rhs.firstRow + n, k)];
  return sum;
}

void Wgmma::multiply(int64_t first, int64_t length,
                     MutableArrayRef<float> sums) {
  lhs.load(first, length);
  rhs.load(first, length);
  for (int64_t strip = 0; strip * kLanes < rhs.rows; ++strip) {
    int64_t firstN = strip * kLanes, endN = std::min(firstN + kLanes, rhs.rows);
    for (int64_t m = 0; m < lhs.rows; ++m) {
      Floats lanes = {};
      for (int64_t k = 0; k < length; k += kDepth)
        accumulate(&lhs.factors[(m / kLanes * length) + k], m % kLanes,
                   &rhs.factors[(strip * length) + k], lanes);
      for (int64_t n = firstN; n < endN; ++n)
        sums[(m * rhs.rows) + n] = lhs.isFinite[m] && rhs.isFinite[n]
                                       ? lanes[n - firstN]
                                       : multiplyNonFinite(m, n, first, length);
    }
  }
}
