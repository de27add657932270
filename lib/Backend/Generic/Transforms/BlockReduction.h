// Reduces neighbouring blocks of integers together, so that they share the
// shuffles of a horizontal reduction and give their results as one vector.

#ifndef QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_BLOCKREDUCTION_H
#define QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_BLOCKREDUCTION_H

#include "qgemm/Dialect/Tile/Transforms/Evaluator.h"

namespace mlir::qgemm::tile::generic {

/// The blocks that are best reduced at once with vectors of `lanes` words, or 0
/// if reduceBlocks() cannot compute `op`.
int64_t countBlocksAtOnce(ReduceOp op, int64_t lanes);

/// `count` results of `op` in one row, from `corner` on. It is a power of two,
/// and at most what countBlocksAtOnce() gives.
Value reduceBlocks(Emitter &b, Evaluator &evaluator, ReduceOp op,
                   Position corner, int64_t count, int64_t lanes);

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_BLOCKREDUCTION_H
