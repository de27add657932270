// What the MMA instructions share: their operands' layouts and their
// arithmetic.

#ifndef QGEMM_LIB_SIMULATOR_INSTRUCTIONS_TENSORCORE_H
#define QGEMM_LIB_SIMULATOR_INSTRUCTIONS_TENSORCORE_H

#include "../Decoder.h"

namespace mlir::qgemm::simulator {

/// The rows of A and of the accumulator that one warp has.
inline constexpr unsigned kWarpRows = 16;
/// Every instruction takes this much of each row of A and of each column of B.
inline constexpr unsigned kDepthBytes = 32;

/// Rows of A, or columns of B.
class Factors {
public:
  using Row = std::array<uint8_t, kDepthBytes>;

  /// Gathers a warp's fragment: four registers of A, or two of B.
  static std::vector<Row> gather(Warp &warp, ArrayRef<Register> fragment);

  /// Each element lies `shift` bits up in its `type.bits`.
  Factors(ArrayRef<Row> codes, Type type, unsigned shift = 0);

  /// Multiplies one of the `blocks` equal parts of a row.
  void scale(unsigned row, unsigned block, unsigned blocks, double factor);
  void negate();

  unsigned rows, depth;
  /// For each K, the rows in order.
  std::vector<double> values;
  /// Two to each one's exponent, where a subnormal has that of the smallest
  /// normal number. Zero for a zero, and for what is not finite.
  std::vector<double> powers;
};

/// The value of a block's scale, which is UE4M3 or else UE8M0.
double decodeScale(uint8_t code, bool isE4M3);

/// A matrix in shared memory, as its descriptor gives it.
struct MatrixDescriptor {
  /// Takes the fields that all generations share.
  MatrixDescriptor(uint64_t bits, uint32_t swizzleBytes);

  /// Reads rows through the async proxy, in an operation that is over at `end`.
  std::vector<Factors::Row> read(Warp &warp, unsigned lane, unsigned firstRow,
                                 unsigned rows, bool isKMajor,
                                 unsigned elementBytes, Epoch end) const;

  /// What it takes of each row, if it is K-major.
  uint32_t depthBytes = kDepthBytes;
  uint32_t start, leadingBytes, strideBytes, baseOffset, swizzleBytes;
};

/// How a tensor core adds the products of one instruction to an accumulator.
/// Each term is cut toward zero to `termBits` below the largest exponent among
/// them, and their exact sum is cut to `sumBits` bits of fraction.
struct Accumulation {
  int termBits, sumBits;
  /// Integers are added exactly, and then either wrap or do this.
  bool saturates = false;
};
inline constexpr Accumulation kHopperFp8 = {13, 13}, kFullPrecision = {25, 23};

/// `sums` has the codes of the accumulator, a row of B's columns after another.
void multiply(const Factors &a, const Factors &b, Type type,
              Accumulation accumulation, MutableArrayRef<uint32_t> sums);

/// Between that form and a warp's registers.
std::vector<uint32_t> gatherSums(Warp &warp, ArrayRef<Register> fragment,
                                 Type type);
void scatterSums(Warp &warp, ArrayRef<Register> fragment, Type type,
                 ArrayRef<uint32_t> sums);

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_INSTRUCTIONS_TENSORCORE_H
