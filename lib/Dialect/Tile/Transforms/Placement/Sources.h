// What a kernel reads from memory to compute a tensor element by element.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_SOURCES_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_SOURCES_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// A source that is broadcast has a block, which is whole along those axes. A
/// tensor that is only read is its own source.
SmallVector<Grid, 0> findSources(Value result);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_SOURCES_H
