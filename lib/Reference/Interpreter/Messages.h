// How error messages refer to parts of a function.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_MESSAGES_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_MESSAGES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qgemm::reference {

/// As `qgemm.matmul at line 7`.
std::string describe(Operation *op);
/// As `'w'` for an argument, or `the result of qgemm.unpack at line 3`.
std::string describe(Value value);
/// As `row count`, for an axis of the matrix that holds `value`.
StringRef describeSize(Value value, unsigned axis);
/// As `'d'`.
std::string describeResult(func::FuncOp function, unsigned index);

template <typename... Arguments>
llvm::Error fail(const char *format, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Arguments>(arguments)...));
}

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_MESSAGES_H
