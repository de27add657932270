// Arithmetic on tiles of scales, minimums and zero points.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_SCALES_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_SCALES_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// Their product, in the shape that covers both. Null stands for 1.
Value multiplyTiles(Emitter &b, Value lhs, Value rhs);

/// The f32 product of levels, or null. With `reloads`, they are loaded anew.
Value multiplyLevels(Emitter &b, ArrayRef<Grid> levels, bool reloads = false);

/// Turns a tile of the rhs's, whose rows are the result's columns, that way.
Value alongColumns(Emitter &b, Value grid);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_SCALES_H
