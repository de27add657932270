// Matrices that targets may compute differently, and by how much.

#ifndef QGEMM_LIB_REFERENCE_ESTIMATE_H
#define QGEMM_LIB_REFERENCE_ESTIMATE_H

#include "Clause.h"
#include "qgemm/Reference/Checker.h"

namespace mlir::qgemm::reference {

/// Three matrices of f32.
struct Estimate {
  static llvm::Expected<Estimate> allocate(Point shape);

  /// The value without any rounding along the way.
  Matrix ideal;
  /// How far a right element may be from it.
  Matrix bound;
  /// The same for errors that partly cancel. Only its norm is a limit.
  Matrix typical;
};

/// An operand whose data is ideal, and the bound on it if it has one.
struct Uncertain {
  Quantized operand;
  std::optional<Matrix> bound;
};

/// `type` is what the target rounds the result to.
void estimateMatmul(const Uncertain &lhs, const Uncertain &rhs,
                    const Uncertain &dest, Element type, Fp8Sums fp8Sums,
                    const Estimate &result);
void estimateDequantize(const Estimate &data, const Clause &clause,
                        Element type, const Estimate &result);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_ESTIMATE_H
