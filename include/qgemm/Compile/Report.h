// What the compiler decided for each kernel, as `--explain` shows it.

#ifndef QGEMM_COMPILE_REPORT_H
#define QGEMM_COMPILE_REPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::qgemm {

/// The kReportAttr of a lowered module: an object for each kernel.
llvm::json::Array readReport(ModuleOp lowered);

/// Prints `kernel NAME` for each kernel, and under it a `key: value` line for
/// each other entry.
void printReport(raw_ostream &stream, const llvm::json::Array &report);

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_REPORT_H
