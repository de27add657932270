// The two instructions of programmatic dependent launch.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DEPENDENTLAUNCH_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DEPENDENTLAUNCH_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::qgemm::tile::nvidia {

inline constexpr StringLiteral kWaitForPrevious = "griddepcontrol.wait;",
                               kLetNextStart =
                                   "griddepcontrol.launch_dependents;";

/// The wait that is directly in `block`, or null.
inline Operation *findWait(Block &block) {
  for (auto op : block.getOps<LLVM::InlineAsmOp>())
    if (op.getAsmString() == kWaitForPrevious)
      return op;
  return nullptr;
}

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_DEPENDENTLAUNCH_H
