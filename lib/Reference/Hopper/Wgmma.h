// Hopper's tensor core on 8-bit floats, to the bit.

#ifndef QGEMM_LIB_REFERENCE_HOPPER_WGMMA_H
#define QGEMM_LIB_REFERENCE_HOPPER_WGMMA_H

#include "qgemm/Reference/Matrix.h"

#include <vector>

namespace mlir::qgemm::reference {

/// Multiplies some rows of one matrix of codes by some rows of another.
class Wgmma {
public:
  /// The products that one instruction adds to its accumulator.
  static constexpr int64_t kDepth = 32;

  /// The rows of `tile` are rows of `lhs`, and its columns are rows of `rhs`.
  Wgmma(const Matrix &lhs, const Matrix &rhs, const Tile &tile);

  /// Runs instructions over `length` of K from `first`, from a zero
  /// accumulator. Past the matrices' end they read zeros. `sums` gets the tile,
  /// row by row.
  void multiply(int64_t first, int64_t length, MutableArrayRef<float> sums);

private:
  static constexpr int64_t kLanes = 16;
  using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

  /// One column of kLanes rows. What is not finite counts as zero here.
  struct Factors {
    Floats values;
    /// Two to each one's exponent, or zero for a zero.
    Floats powers;
  };

  /// The part of one matrix that a call of multiply() reads.
  struct Panel {
    Panel(const Matrix &codes, int64_t firstRow, int64_t endRow);
    void load(int64_t first, int64_t length);

    const Matrix &codes;
    int64_t firstRow, rows;
    /// For each code.
    std::array<float, 256> values, powers;
    /// For each kLanes rows, column after column.
    std::vector<Factors> factors;
    /// For each row.
    std::vector<bool> isFinite;
  };

  static void accumulate(const Factors *row, int64_t lane,
                         const Factors *columns, Floats &sums);
  float multiplyNonFinite(int64_t m, int64_t n, int64_t first,
                          int64_t length) const;

  Panel lhs, rhs;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_HOPPER_WGMMA_H
