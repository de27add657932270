// The pipelines from the public dialect to the LLVM dialect. The first three
// take only functions that hold nothing of a host's.

#ifndef QGEMM_PIPELINES_STAGES_H
#define QGEMM_PIPELINES_STAGES_H

#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Pipelines/Pipelines.h"

namespace mlir::qgemm {

/// From the public dialect to kernels that have no schedule yet.
void buildGraphPipeline(OpPassManager &manager, const Target &target);
/// The same, and on to sequential loops over tiles.
void buildTilePipeline(OpPassManager &manager, const Target &target);
/// The same, and on to the LLVM dialect.
void buildLoweringPipeline(OpPassManager &manager, const Target &target);
/// Makes code for this host's CPU that follows the schedule of `target`, and
/// emulates its instructions. It checks the passes without the hardware.
void buildEmulationPipeline(OpPassManager &manager, const Target &target);

/// In a host's module: prepares the weights, and moves our ops to functions in
/// a nested module.
void buildOutlinePipeline(OpPassManager &manager, const Target &target);
/// Once those functions are lowered: brings them back, and calls them.
void buildLinkPipeline(OpPassManager &manager);

/// Adds only the dialects that these pipelines need, and so loads faster.
void registerKernelDialects(DialectRegistry &registry);

} // namespace mlir::qgemm

#endif // QGEMM_PIPELINES_STAGES_H
