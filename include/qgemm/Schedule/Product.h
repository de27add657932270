// What the two sides of a matmul allow an instruction to do with them.

#ifndef QGEMM_SCHEDULE_PRODUCT_H
#define QGEMM_SCHEDULE_PRODUCT_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"

namespace mlir::qgemm {

struct Product {
  /// The longest K whose integer sum must fit in 32 bits, or 0 if the sum
  /// cannot be made in integers at all.
  int64_t getMaxExactK() const;
  /// Whether the sum is made in i32, with every scale applied after it.
  bool isInteger() const;
  /// Whether it can be made from signed bytes times unsigned bytes, as a
  /// CPU's dot-product instructions take them.
  bool isBytes() const;
  /// How much of K one sum of those bytes covers, between scales or zero
  /// points. It is 0 if that is all of K.
  int64_t getByteRun() const;
  /// A weight's byte is its value times getIntegerFactor(), plus the offset.
  int64_t getRhsOffset() const;
  int64_t getLargestRhsByte() const;

  /// The largest divisor of `k` within whose steps no scale changes.
  int64_t getConstantScaleK(int64_t k) const;

  /// As `f8E4M3FN x f8E5M2`.
  std::string str() const;

  Operand lhs, rhs;
};

/// What makes whole numbers of an element type's values: 2 for E2M1's halves.
inline int64_t getIntegerFactor(Type element) {
  return isa<Float4E2M1FNType>(element) ? 2 : 1;
}

inline bool isConstantAlongK(const Grid &grid) {
  return grid.block.isWhole(kColumn);
}

/// Whether a tile of `extent` that starts at a multiple of it lies within one
/// block along `axis`.
bool staysInBlock(BlockAttr block, Point origin, unsigned axis, int64_t extent);

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_PRODUCT_H
