// One side of a product, from its factors to an operand clause.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_SIDE_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_SIDE_H

#include "Factors.h"
#include "Matrices.h"

namespace mlir::qgemm::raising {

/// Nothing changes the IR until build().
class Side {
public:
  Side(const Place &term, Plane plane);

  /// Multiplies the side by `factor`, if that is a grid of scales for it.
  LogicalResult addScale(const Factor &factor);

  /// In a batch, the tensors that differ from entry to entry have rank 3.
  Operand build(Emitter &b) const;
  /// For zero points that are floats, which no clause can hold: adds to `dest`
  /// what they contribute to the product of `lhs` and `rhs`, which is this
  /// side.
  Value buildZeroTerm(Emitter &b, Operand lhs, Operand rhs, Value dest) const;

  /// Whether it has narrow data, and the clause covers all that follows.
  bool isQuantized = false;
  /// If the side leads to narrow data but is not quantized: why.
  std::string nearMiss;
  /// If it is quantized, but in a form that is slow to multiply: how.
  std::string slowness;
  /// Unset if the side is not a matrix at all.
  std::optional<Arrangement> data;
  std::optional<Arrangement> floatZeros;

  /// The largest magnitude of `data - zero`, if that is an integer and has no
  /// scale.
  std::optional<int64_t> getIntegerBound() const;
  bool hasZerosAlongK() const;
  /// Whether all scales are constant over blocks of this many columns.
  bool scalesSpan(int64_t columns) const;

private:
  struct Scale {
    /// Unset for a constant.
    std::optional<Arrangement> grid;
    double constant = 1;
    bool divides = false;
  };

  /// Returns why it failed, or nothing.
  StringRef readQuantized(Factors factors);
  StringRef readZero(const Trail &zero);
  std::optional<Arrangement> arrange(const Trail &trail,
                                     function_ref<bool(Type)> accepts) const;
  bool fitsBatch(const Arrangement &grid) const;

  Plane plane;
  Encoding encoding = Encoding::Signed;
  int64_t constantZero = 0;
  std::optional<Arrangement> zeros;
  SmallVector<Scale, 0> scales;
};

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_SIDE_H
