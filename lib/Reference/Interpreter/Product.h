// Sums of products in f64, blocked and threaded.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_PRODUCT_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_PRODUCT_H

#include "Clause.h"

namespace mlir::qgemm::reference {

/// One row of lhs times one row of rhs.
struct Dot {
  double sum;
  /// The sum of the products' magnitudes.
  double magnitude;
  /// The largest magnitude of the running sum, looked at every 128 products.
  double peak;
};

enum class Measure : uint8_t {
  SumOnly,
  Everything,
  /// Only `sum`, and of the products' magnitudes or of their squares.
  Magnitudes,
  Squares,
};

/// Calls `visit(m, n, dot)` for each pair of rows, on several threads.
void forEachDot(const Quantized &lhs, const Quantized &rhs, Measure measure,
                function_ref<void(int64_t, int64_t, const Dot &)> visit);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_PRODUCT_H
