// The run-time sizes of the graph's tensors, and checks on them.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_SIZES_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_SIZES_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// The first axis of a tensor of rank 3, whose others are kRow and kColumn.
inline constexpr unsigned kStack = 2;

/// In terms of constants, explicit sizes and `tensor.dim` of arguments.
Position getSizes(Emitter &b, Value tensor);

/// The number of matrices in a tensor of rank 3, or else null.
Value getStackSize(Emitter &b, Value tensor);

SmallVector<Value> getDynamicSizes(Emitter &b, Value tensor);

/// Replaces each `tensor.dim` under `root` by what getSizes() says.
void resolveSizes(Operation *root);

/// The sizes that an op's operands imply, whatever its result's type says.
/// Nothing for an op that we do not know.
std::optional<Position> inferSizes(Emitter &b, OpResult result);

Position countBlocks(Emitter &b, Position sizes, BlockAttr block, Point origin);

/// The shape of the tensor that stores `matrix`.
Position getPackedSizes(Emitter &b, const Layout &layout, Value matrix);

/// `role`, followed by the tensor's `qgemm.name` if it has one.
std::string describe(const Twine &role, Value tensor);

void requireSizes(Emitter &b, const Twine &what, Position found,
                  Position wanted);
void requireSizesInRange(Emitter &b, const Twine &what, Position found);
void require(Emitter &b, const Twine &what, Value found, Value least,
             Value most);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_SIZES_H
