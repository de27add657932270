// What the tools share: the command line, files, and how they fail.

#ifndef QGEMM_LIB_DRIVER_TOOL_H
#define QGEMM_LIB_DRIVER_TOOL_H

#include "qgemm/Support/Limits.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::qgemm {

/// Parses the options that exist now, which a tool declares in its main
/// function so that they do not clash with another's. Prints any error.
bool parseCommandLine(int argc, char **argv, llvm::StringRef overview);

/// `-` is standard input. It stops reading once it is past `limit` bytes.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readInput(llvm::StringRef path, int64_t limit = kMaxSourceBytes);

/// A file appears whole or not at all. `-` is standard output.
llvm::Error writeOutput(llvm::StringRef path,
                        llvm::function_ref<void(llvm::raw_ostream &)> write);

void printWarnings(llvm::ArrayRef<std::string> warnings);

/// Prints `error` if there is one, and returns the exit status.
int toExitStatus(llvm::Error error);

} // namespace mlir::qgemm

#endif // QGEMM_LIB_DRIVER_TOOL_H
