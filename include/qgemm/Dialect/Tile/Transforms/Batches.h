// Values that differ between the problems of a batch.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_BATCHES_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_BATCHES_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// The number of problems that `value` differs between, or 0 if it is shared.
unsigned countProblems(Value value);

/// A number or a pointer that is the current problem's entry of `values`.
Value choose(Emitter &b, ValueRange values);

/// What a number or a pointer is in one problem.
Value pick(Emitter &b, Value value, uint64_t problem);

/// The mean of a size over the problems, rounded up.
Value average(Emitter &b, Value size);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_BATCHES_H
