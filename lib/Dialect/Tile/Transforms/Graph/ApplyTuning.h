// Applies a tuning file's entries to a matmul's schedules, and lists candidates
// when the tuner asks for them.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_APPLYTUNING_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_APPLYTUNING_H

#include "qgemm/Dialect/Tile/IR/Tile.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile {

/// Answers the product's kSurveyAttr, and changes its untuned `variants` as the
/// module's kTuningAttr says. What does not apply is skipped with a warning.
void applyTuning(ScaledDotOp dot, const Workload &work, const Target &target,
                 Variants &variants);

/// The most rows for which that attribute has a schedule for the product, or 0.
int64_t findMostTunedRows(ScaledDotOp dot, const Workload &work,
                          const Target &target);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_APPLYTUNING_H
