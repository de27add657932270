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

/// On an argument whose data is the same in every call.
inline constexpr llvm::StringLiteral kConstantAttr = "qgemm.constant";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qgemm/Embedding/Passes.h.inc"

/// Whether the kernels' pipeline takes `function` whole.
bool isKernelFunction(Operation *function);

/// Whether `module` holds only such functions, each with an op of ours.
bool standsAlone(ModuleOp module);

/// Text that is equal for two functions if all but their locations is.
std::string getCodeKey(Operation *function);

/// Moves what was lowered for `target` into `module`, as internal symbols that
/// are renamed where they clash. Each function names the CPU features it needs.
LogicalResult link(ModuleOp lowered, const Target &target, ModuleOp module);

} // namespace mlir::qgemm::host

#endif // QGEMM_EMBEDDING_PASSES_H
