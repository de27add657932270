// What a product of bytes does with the sums of its activations: it takes away
// the weights' offset and zero points, and multiplies by their minimums.

#ifndef QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_ROWSUMS_H
#define QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_ROWSUMS_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::generic {

/// From `dot`, one K step's sum of weights that had `offset` added, to the f32
/// of the true sum. `op` has row sums, and `rhs` is its weights with the scales
/// that are in `dot`.
PartialProduct applyRowSums(Emitter &b, ScaledDotOp op, const Operand &rhs,
                            Value dot, int64_t offset);

/// The same load as `tile`, with one column for each of its blocks.
Value loadEachBlock(Emitter &b, Value tile);

/// Whether `dot` multiplies row sums by the integers of sub-blocks.
bool multipliesRowSums(DotOp dot);

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_ROWSUMS_H
