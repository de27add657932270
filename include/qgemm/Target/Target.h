// The targets of the back ends that this build has.

#ifndef QGEMM_TARGET_TARGET_H
#define QGEMM_TARGET_TARGET_H

#include "qgemm/Dialect/Tile/IR/TargetInfo.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm {

llvm::ArrayRef<const tile::Backend *> getBackends();

/// Every concrete target: the CPUs from worst to best, then the GPUs.
llvm::ArrayRef<Target> getTargets();

/// Finds a concrete target, or the host's best for `cpu`. The error lists the
/// choices. `auto`, `cuda` and `reference` are for the caller to resolve.
llvm::Expected<const Target &> lookupTarget(llvm::StringRef name);

} // namespace mlir::qgemm

#endif // QGEMM_TARGET_TARGET_H
