// Reshapes that upstream can lower.

#ifndef QGEMM_SUPPORT_RESHAPES_H
#define QGEMM_SUPPORT_RESHAPES_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm {

/// MLIR 22 crashes as it lowers an `expand_shape` that makes several dynamic
/// sizes of one. Such an op is replaced by a `tensor.reshape`.
Value makeLowerable(Emitter &b, tensor::ExpandShapeOp op);

/// Applies a copy of `reshape` to a tensor that may have other elements.
Value reshapeLike(Emitter &b, Operation *reshape, Value tensor);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_RESHAPES_H
