// Code for a program that has no compiler: an object, a library and a header.

#ifndef QGEMM_EXPORT_EXPORT_H
#define QGEMM_EXPORT_EXPORT_H

#include "qgemm/Export/Emit.h"

namespace mlir::qgemm {

bool isReservedInC(StringRef name);

/// Fails unless a C or C++ program can define and declare `symbol`.
llvm::Error checkSymbol(StringRef symbol);

/// What an object also defines: a function that runs the self-checks.
inline std::string getSelfCheckSymbol(StringRef symbol) {
  return ("qgemm_self_check_" + symbol).str();
}

/// An object file that defines `symbol` as a QGemmEntry. `options.target` may
/// list several, with commas, and each call takes the best that it can run.
llvm::Expected<Emitted>
exportObject(Source &source, const CompileOptions &options, StringRef symbol);

/// Links an object and the runtime into a shared library, with the system's C
/// compiler.
llvm::Expected<std::string> linkShared(StringRef object);

/// A C99 header that needs no other of ours.
void printHeader(raw_ostream &stream, const Source &source, StringRef symbol);

} // namespace mlir::qgemm

#endif // QGEMM_EXPORT_EXPORT_H
