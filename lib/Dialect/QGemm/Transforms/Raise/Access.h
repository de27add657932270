// Which element of a tensor a contraction reads at each (m, n, k). An index is
// a mixed-radix number whose digits are digits of m, n and k, so reshapes,
// transposes and broadcasts only regroup, permute and drop them.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_ACCESS_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_ACCESS_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Layout/Layout.h"

namespace mlir::qgemm::raising {

/// The axes of a product, for Digit::axis.
inline constexpr unsigned kM = 0, kN = 1, kK = 2;

/// Slowest digit first. Without digits it is 0.
using Index = SmallVector<Digit, 2>;
/// An index for each dimension of a tensor, or for each loop of a linalg op.
using Access = SmallVector<Index, 4>;

/// A tensor, or a scalar in the body of a linalg op, and where it is read.
struct Place {
  Value value;
  Access access;
};

/// Divides `index` by `size`, and returns the remainder. Each function here
/// gives nothing if the answer cannot be written in digits.
std::optional<Index> takeRemainder(Index &index, int64_t size);

/// The access of the operand that `map` indexes.
std::optional<Access> applyMap(AffineMap map, const Access &loops);

/// Where the same element is before the op that only moved it here. That leads
/// into the body of an elementwise linalg op, and out again to its inputs.
std::optional<Place> undoMove(const Place &place);

/// Whether `value` belongs to the body of a linalg op.
bool isInLoopBody(Value value);

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_ACCESS_H
