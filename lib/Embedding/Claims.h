// Which of a host's ops may go into a kernel's function.

#ifndef QGEMM_LIB_EMBEDDING_CLAIMS_H
#define QGEMM_LIB_EMBEDDING_CLAIMS_H

#include "mlir/IR/Operation.h"

namespace mlir::qgemm::host {

bool isOurs(Operation *op);

/// An op that computes nothing: a size, a uniform tensor or a view. A function
/// gets its own copy.
bool isFree(Operation *op);

/// One of ours or an epilogue's, whose operands and results can be passed.
bool isClaimable(Operation *op);

/// The operands of `op`, and the values that its regions take from outside.
SmallVector<Value> getInputs(Operation *op);

} // namespace mlir::qgemm::host

#endif // QGEMM_LIB_EMBEDDING_CLAIMS_H
