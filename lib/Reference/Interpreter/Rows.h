// Row reductions, concatenation, and the ops of QGemmRowOps.td.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_ROWS_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_ROWS_H

#include "Evaluator.h"

namespace mlir::qgemm::reference {

/// Whether `op` is one of them, or a linalg op that must be a row reduction.
bool worksOnRows(Operation *op);
/// Checks such an op, and adds the sizes of its results to `shapes`.
llvm::Error inferRows(Operation *op, Shapes &shapes);
/// Computes its results. Fails on an index that is out of range.
llvm::Error evaluateRows(Operation *op, Evaluator &evaluator);

/// Whether it is a row reduction that adds.
bool sumsRows(Operation *op);
/// The indices of a gather or a route must be under this.
int64_t countChoices(Operation *op, const Shapes &shapes);
/// Index `j` for row `row` of a gather's result.
int32_t getIndex(Operation *op, const Evaluator &evaluator, int64_t row,
                 int64_t j = 0);
/// The columns of a row's `count` largest keys, in the order of `top_k`.
SmallVector<int64_t> findLargest(const Matrix &keys, int64_t row,
                                 int64_t count);

/// The steps of `hadamard` on one block. `butterfly` replaces two elements.
template <typename Butterfly>
void forEachButterfly(int64_t length, Butterfly butterfly) {
  for (int64_t distance = 1; distance < length; distance *= 2)
    for (int64_t column = 0; column < length; ++column)
      if ((column & distance) == 0)
        butterfly(column, column + distance);
}
/// What its results are multiplied by last.
float getNormalization(HadamardOp op);

/// Calls `visit(row)` for each row of a matrix of `shape`, on several threads.
void forEachRow(Point shape, function_ref<void(int64_t)> visit);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_ROWS_H
