// Makes a function of a run of ops, and leaves a call in their place.

#ifndef QGEMM_LIB_EMBEDDING_OUTLINER_H
#define QGEMM_LIB_EMBEDDING_OUTLINER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qgemm::host {

using Ops = llvm::SetVector<Operation *>;

/// `run` includes the free ops that depend on the others, and `last` is the
/// last of those others. Returns a detached function, or null if no result is
/// used.
func::FuncOp outline(const Ops &run, Operation *last, StringRef name);

} // namespace mlir::qgemm::host

#endif // QGEMM_LIB_EMBEDDING_OUTLINER_H
