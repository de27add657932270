// The passes for a host's module, in which other ops stand between ours. Each
// run of our ops is outlined, lowered as a function of its own, and called.

#ifndef QGEMM_EMBEDDING_PASSES_H
#define QGEMM_EMBEDDING_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "qgemm/Dialect/Tile/IR/TargetInfo.h"

namespace mlir::qgemm::host {

/// The nested module that holds the outlined functions until they are linked.
inline constexpr llvm::StringLiteral kRegionsModule = "qgemm_regions";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qgemm/Embedding/Passes.h.inc"

/// Whether `module` holds only functions that the kernels' pipeline takes
/// whole.
bool standsAlone(ModuleOp module);

/// Moves what was lowered for `target` into `module`, as internal symbols that
/// are renamed where they clash. Each function names the CPU features it needs.
LogicalResult link(ModuleOp lowered, const Target &target, ModuleOp module);

} // namespace mlir::qgemm::host

#endif // QGEMM_EMBEDDING_PASSES_H
