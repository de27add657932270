// What the tools share: the command line, and how they fail.

#ifndef QGEMM_LIB_DRIVER_TOOL_H
#define QGEMM_LIB_DRIVER_TOOL_H

#include "qgemm/Support/Files.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm {

/// Parses the options that exist now, which a tool declares in its main
/// function so that they do not clash with another's. Prints any error.
bool parseCommandLine(int argc, char **argv, llvm::StringRef overview);

void printWarnings(llvm::ArrayRef<std::string> warnings);

/// Prints `error` if there is one, and returns the exit status.
int toExitStatus(llvm::Error error);

} // namespace mlir::qgemm

#endif // QGEMM_LIB_DRIVER_TOOL_H
