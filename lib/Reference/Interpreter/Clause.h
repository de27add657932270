// The operand clause, with its tensors evaluated.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_CLAUSE_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_CLAUSE_H

#include "qgemm/Reference/Matrix.h"

namespace mlir::qgemm::reference {

struct BlockValues {
  Matrix values;
  BlockAttr block;
  Encoding encoding = Encoding::Signed;
};

/// Neighbours in a row that share their zero point, scales and minimums.
struct Run {
  int64_t first, end;
  float zero;
  /// The product of the scales, or 1 without any.
  float scale;
  /// The product of the minimums. Without any it is -0, which changes no sum.
  float minimum;
};

struct Clause {
  /// The index of the block that holds an element.
  Point findBlock(BlockAttr block, int64_t row, int64_t column) const;
  /// The longest run that starts at `first` and stops at or before `end`.
  Run getRun(int64_t row, int64_t first, int64_t end) const;

  /// The number that an element's code stands for, before its zero point.
  float getNumber(const Matrix &data, int64_t row, int64_t column) const;
  /// Whether values are `(data - zero) * scale` and nothing more.
  bool isScaledData() const {
    return !highBits && table.empty() && minimums.empty();
  }

  /// Visits the runs that make up the columns from `first` up to `end`.
  template <typename Visit>
  void forEachRun(int64_t row, int64_t first, int64_t end, Visit visit) const {
    while (first < end) {
      Run run = getRun(row, first, end);
      visit(run);
      first = run.end;
    }
  }

  /// Calls `visit(row, run)` on runs that cover `shape`, on several threads.
  void forEachRun(Point shape,
                  function_ref<void(int64_t, const Run &)> visit) const;

  Encoding encoding = Encoding::Signed;
  int64_t constantZero = 0;
  std::optional<BlockValues> zeros;
  SmallVector<BlockValues, 2> scales, minimums;
  std::optional<Matrix> highBits;
  ArrayRef<float> table;
  Point origin = {0, 0};
};

/// Data under a clause.
struct Quantized {
  Matrix data;
  Clause clause;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_CLAUSE_H
