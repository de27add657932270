// The work of a neighbouring kernel, once a product's kernel has taken it in:
// what computes its lhs, or an epilogue on heads.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_NEIGHBOURS_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_NEIGHBOURS_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// What a kernel reads from memory to compute `tensors` element by element.
/// A tensor that is broadcast has a block, which is whole along those axes.
SmallVector<Grid, 0> findSources(ValueRange tensors);

/// The same for a product's lhs. There are none if it is read as it is.
SmallVector<Grid, 0> findLhsSources(ScaledDotOp dot);

/// How many rows a layout puts side by side in each row of storage. It is 0 if
/// the layout does anything else.
int64_t countHeads(const Layout &layout);

/// The op that splits the rows of the kernel's product into heads, or null.
UnpackOp findHeads(KernelOp kernel);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_NEIGHBOURS_H
