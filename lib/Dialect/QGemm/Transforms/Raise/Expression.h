// One element of a tensor, as a function of one stored integer. Where that
// function depends on the position, as a shift by [0, 4] or a concatenation
// does, it is traced once for each value of the digits that decide it.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_EXPRESSION_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_EXPRESSION_H

#include "Access.h"
#include "qgemm/Support/Scalars.h"

namespace mlir::qgemm::raising {

/// Values for some binary digits of m, n and k.
struct Assignment {
  /// Enough for the 2-bit fields of a 32-bit word.
  static constexpr size_t kMaxDigits = 4;

  /// The value of an index below `size`. New digits are added, as 0.
  std::optional<int64_t> evaluate(const Index &index, int64_t size);
  /// The same index, with all but its remainder by `part` in the offset.
  std::optional<Index> fixQuotient(Index index, int64_t size, int64_t part);

  SmallVector<IndexDigit, 4> digits;
  /// Bit i is the value of digit i.
  unsigned values = 0;
};

class Expression {
public:
  /// It looks into at most `concatenations` of them on any path, and takes a
  /// further one for the stored integers.
  static std::optional<Expression>
  trace(const Place &place, Assignment &assignment, int concatenations);

  /// The bits of the stored integer that the result may depend on.
  uint64_t findDemandedBits() const;
  std::optional<uint64_t> evaluate(uint64_t word) const;

  /// Where the stored integer is.
  Place source;

private:
  friend class Tracer;

  /// The stored integer if it has neither a constant nor a function.
  struct Node {
    Value value;
    std::optional<uint64_t> constant;
    ScalarFunction function;
    SmallVector<size_t, 3> operands;
  };

  /// Operands come before their users.
  SmallVector<Node, 0> nodes;
  size_t result = 0;
};

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_EXPRESSION_H
