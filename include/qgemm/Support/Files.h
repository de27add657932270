// Reading and writing the files that a user names.

#ifndef QGEMM_SUPPORT_FILES_H
#define QGEMM_SUPPORT_FILES_H

#include "qgemm/Support/Limits.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::qgemm {

/// `-` is standard input. It stops reading once it is past `limit` bytes.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readInput(llvm::StringRef path, int64_t limit = kMaxSourceBytes);

/// A file appears whole or not at all. `-` is standard output.
llvm::Error writeOutput(llvm::StringRef path,
                        llvm::function_ref<void(llvm::raw_ostream &)> write);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_FILES_H
