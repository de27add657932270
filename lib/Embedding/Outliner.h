// Makes a function of a run of ops, and leaves a call in their place.

#ifndef QGEMM_LIB_EMBEDDING_OUTLINER_H
#define QGEMM_LIB_EMBEDDING_OUTLINER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qgemm::host {

using Ops = llvm::SetVector<Operation *>;

/// `run` includes the free ops that depend on the others, and `last` is the
/// last of those others. Unless no result is used, `declare` gets a detached
/// function to keep, and gives the one to call.
void outline(const Ops &run, Operation *last,
             function_ref<func::FuncOp(func::FuncOp)> declare);

} // namespace mlir::qgemm::host

#endif // QGEMM_LIB_EMBEDDING_OUTLINER_H
