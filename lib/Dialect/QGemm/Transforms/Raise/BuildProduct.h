// The ops that multiply two sides.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_BUILDPRODUCT_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_BUILDPRODUCT_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::raising {

/// A matmul into `dest`, or into zeros of `element` if that is null. An lhs of
/// rank 3 gives a grouped op, with a group for each of its matrices.
Value buildMatmul(Emitter &b, const Operand &lhs, const Operand &rhs,
                  Type element, Value dest = nullptr);

/// The exact product of integers, added to `dest` unless that is null. It is a
/// matmul for each `run` of K, over which an f32 must hold any sum.
Value buildIntegerMatmul(Emitter &b, const Operand &lhs, const Operand &rhs,
                         int64_t run, Type element, Value dest);

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_BUILDPRODUCT_H
