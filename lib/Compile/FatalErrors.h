// Keeps LLVM's fatal errors from ending the process, which may be a user's.

#ifndef QGEMM_LIB_COMPILE_FATALERRORS_H
#define QGEMM_LIB_COMPILE_FATALERRORS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm {

/// Runs `work`, and returns a fatal error such as "Cannot select" as an
/// ordinary one. No destructor runs in that case, so `work` must own the LLVM
/// objects that it changes. They are leaked.
llvm::Error catchFatalErrors(llvm::function_ref<llvm::Error()> work);

} // namespace mlir::qgemm

#endif // QGEMM_LIB_COMPILE_FATALERRORS_H
