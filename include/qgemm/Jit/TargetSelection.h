// Turns the name of a target into a target, and into a place to run it.

#ifndef QGEMM_JIT_TARGETSELECTION_H
#define QGEMM_JIT_TARGETSELECTION_H

#include "qgemm/Jit/Program.h"

namespace mlir::qgemm {

inline constexpr llvm::StringLiteral kReferenceTarget = "reference";

/// The concrete target that `options` mean, or null for a reference. This
/// host need not be able to run it.
llvm::Expected<const Target *> resolveTarget(const CompileOptions &options);

/// The GPU that runs `target`, or null if this host's CPU does.
llvm::Expected<const Device *> chooseDevice(const Target &target,
                                            const CompileOptions &options);

} // namespace mlir::qgemm

#endif // QGEMM_JIT_TARGETSELECTION_H
