// The operand clause, with its tensors evaluated.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_CLAUSE_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_CLAUSE_H

#include "qgemm/Reference/Matrix.h"

namespace mlir::qgemm::reference {

struct BlockValues {
  Matrix values;
  BlockAttr block;
};

/// Neighbours in a row that share their zero point and their scales.
struct Run {
  int64_t first, end;
  float zero;
  /// The product of the scales, or 1 without any.
  float scale;
};

struct Clause {
  /// The index of the block that holds an element.
  Point findBlock(BlockAttr block, int64_t row, int64_t column) const;
  /// The longest run that starts at `first` and stops at or before `end`.
  Run getRun(int64_t row, int64_t first, int64_t end) const;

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
  SmallVector<BlockValues, 2> scales;
  Point origin = {0, 0};
};

/// Data under a clause.
struct Quantized {
  Matrix data;
  Clause clause;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_CLAUSE_H
