// An index into one dimension of a tensor, as a mixed-radix number whose digits
// are digits of a product's m, n and k. Reshapes, transposes and broadcasts
// only regroup, permute and drop those digits.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_INDEX_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_INDEX_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::qgemm::raising {

/// The axes of a product.
inline constexpr unsigned kM = 0, kN = 1, kK = 2, kBatch = 3;

/// A constant times some dynamic sizes. Those have no names: the digits of an
/// axis are only ever put back together in order, which needs none.
struct Extent {
  /// `size` may be dynamic.
  static Extent of(int64_t size) {
    return ShapedType::isDynamic(size) ? Extent{1, 1} : Extent{size};
  }

  bool isStatic() const { return dynamicSizes == 0; }
  /// As a dimension's size.
  int64_t getSize() const { return isStatic() ? factor : ShapedType::kDynamic; }
  Extent operator*(Extent other) const;
  bool operator==(const Extent &) const = default;
  bool operator<(Extent other) const {
    return std::pair(dynamicSizes, factor) <
           std::pair(other.dynamicSizes, other.factor);
  }

  int64_t factor = 1;
  int dynamicSizes = 0;
};

/// The digit `(axis div step) mod radix`.
struct IndexDigit {
  /// Whether it is its axis's highest, which counts as far as it must.
  bool isLeading() const { return radix.factor == 0; }
  bool operator==(const IndexDigit &) const = default;

  unsigned axis;
  Extent step;
  Extent radix = {0};
};

struct Index {
  /// The same, with neighbours joined where they are one larger digit.
  Index merge() const;
  /// The product of the radices of all digits but the first.
  Extent countBelowTop() const;
  bool operator==(const Index &) const = default;

  /// Slowest first.
  SmallVector<IndexDigit, 2> digits;
  int64_t offset = 0;
  /// Set if it may stop short of its dimension's end, as after a slice.
  bool isPartial = false;
};

/// An index for each dimension of a tensor, or for each loop of a linalg op.
using Access = SmallVector<Index, 4>;

/// Divides `index` by `size`, and returns the remainder. Each function here
/// gives nothing if the answer cannot be written in digits.
std::optional<Index> takeRemainder(Index &index, int64_t size);

/// Where the same element is, once a tensor of shape `from` has the shape `to`.
std::optional<Access> reshape(ArrayRef<Index> access, ArrayRef<int64_t> from,
                              ArrayRef<int64_t> to);

/// The access of the operand that `map` indexes.
std::optional<Access> applyMap(AffineMap map, const Access &loops);

/// Whether the two are the same element everywhere.
bool isSame(const Access &first, const Access &second);

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_INDEX_H
