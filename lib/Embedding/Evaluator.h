// Runs ops on constant tensors at compile time.

#ifndef QGEMM_LIB_EMBEDDING_EVALUATOR_H
#define QGEMM_LIB_EMBEDDING_EVALUATOR_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Value.h"

namespace mlir::qgemm::host {

/// Runs `ops` in order, and gives the tensor `result`. It knows the ops that
/// move elements, and linalg ops on common arithmetic. Null if it meets others.
DenseElementsAttr evaluate(ArrayRef<Operation *> ops, Value result);

} // namespace mlir::qgemm::host

#endif // QGEMM_LIB_EMBEDDING_EVALUATOR_H
