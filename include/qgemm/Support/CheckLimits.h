// Checks on the limits of Limits.h, for input that has not been looked at yet.

#ifndef QGEMM_SUPPORT_CHECKLIMITS_H
#define QGEMM_SUPPORT_CHECKLIMITS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace mlir::qgemm {

/// The error is the clause "it is larger than the limit of N MiB".
llvm::Error checkBytes(uint64_t bytes, int64_t limit);

/// Whether MLIR's parser can take this text without overflowing the stack.
llvm::Error checkNesting(StringRef source);

/// The same for bytecode, which this reads in a context of its own. What it
/// cannot read passes, for the real parser to report.
llvm::Error checkBytecodeNesting(llvm::MemoryBufferRef bytecode,
                                 const DialectRegistry &registry);

/// Emits an error if there are too many ops, arguments or results.
LogicalResult checkFunctionSize(func::FuncOp function);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_CHECKLIMITS_H
