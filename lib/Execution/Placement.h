// Turns the name of a target into something that this host can run.

#ifndef QGEMM_LIB_EXECUTION_PLACEMENT_H
#define QGEMM_LIB_EXECUTION_PLACEMENT_H

#include "qgemm/Execution/Program.h"

namespace mlir::qgemm {

inline constexpr llvm::StringLiteral kReferenceTarget = "reference";

struct Placement {
  /// Null for the reference interpreter.
  const Target *target = nullptr;
  /// Null if the code runs on the CPU.
  const Device *device = nullptr;
};

llvm::Expected<Placement> choosePlacement(const CompileOptions &options);

} // namespace mlir::qgemm

#endif // QGEMM_LIB_EXECUTION_PLACEMENT_H
