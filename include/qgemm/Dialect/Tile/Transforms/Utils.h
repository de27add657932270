// Helpers that several passes share.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_UTILS_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_UTILS_H

#include "qgemm/Dialect/Tile/IR/Tile.h"
#include "qgemm/Numerics/Numerics.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::qgemm::tile {

/// The ops of one kind under `root`, so that a caller may rewrite them.
template <typename Op>
SmallVector<Op> collect(Operation *root) {
  SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// Calls `rewrite` on each until it fails.
template <typename Op, typename Rewrite>
LogicalResult rewriteEach(Operation *root, Rewrite rewrite) {
  return success(llvm::all_of(collect<Op>(root),
                              [&](Op op) { return succeeded(rewrite(op)); }));
}

/// Calls `lower(b, op)` on the ops of each kind in turn, with `b` before `op`.
template <typename... Ops, typename Lower>
void lowerEach(Operation *root, Lower lower) {
  (llvm::for_each(collect<Ops>(root),
                  [&](Ops op) {
                    Emitter b(op);
                    lower(b, op);
                  }),
   ...);
}

void replaceOp(Operation *op, ValueRange values);

/// Moves all but the terminator of a loop's body to the end of `block`.
void moveLoopBody(Operation *loop, Block *block);

/// Erases what is unused, and then what only that used.
void eraseDeadOps(Operation *root);

bool isTile(Value value);

/// The view behind a tensor that a kernel reads from memory.
ViewOp getViewOf(Value tensor);

/// A load in a K loop that does not depend on K, made again at `b`.
Value reload(Emitter &b, Value value);

/// Repeats a tile's one row, or each of its columns, up to `shape`.
Value stretch(Emitter &b, Value tile, Point shape);

/// Storage's rows, and the bytes in each, for a matrix of the given sizes.
Position getStorageSizes(Emitter &b, const Layout &layout, Position sizes,
                         unsigned elementBits);

/// A view's sizes with its layout's padding.
Position getPaddedSizes(Emitter &b, ViewOp view);

/// How much of a tile of `shape` lies within the padded sizes of its view.
Position getValidSizes(Emitter &b, const ViewPosition &place, Point shape);

/// How much of a tile of `shape` in `loop` matters, going by the store of the
/// kernel's result that follows the loop.
Position getUsefulSizes(Emitter &b, Operation *loop, Point shape);

/// The op of the given kind that a tile is computed from, if there is one.
template <typename Op>
Op findSource(Value tile) {
  llvm::SetVector<Value> tiles;
  tiles.insert(tile);
  for (size_t i = 0; i < tiles.size(); ++i) {
    if (auto source = tiles[i].getDefiningOp<Op>())
      return source;
    if (Operation *op = tiles[i].getDefiningOp())
      tiles.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  return nullptr;
}

/// Allocates at the start of the kernel around `b`.
Value allocateInKernel(Emitter &b, unsigned addressSpace, int64_t bytes,
                       int64_t alignment);

/// A buffer for one tile.
struct TileBuffer {
  int64_t getStride() const;
  int64_t countBytes() const;

  /// Allocates it in the thread's own memory.
  Value allocate(Emitter &b) const;

  /// The tile in `data`, of which `sizes` matters, or else all.
  ViewPosition getPosition(Emitter &b, Value data,
                           std::optional<Position> sizes = std::nullopt) const;

  Type element;
  Point shape;
  Layout layout = Layout::rowMajor();
  Swizzle swizzle;
};

/// Keeps each float conversion and each table lookup as one op.
class TileNumerics : public Numerics {
public:
  using Numerics::Numerics;

  Value lookUp(Value codes, ArrayRef<float> table, Type type) override;

private:
  Value widen(Value value) override;
  Value narrow(Value value, FloatType type, Rounding rounding) override;
};

/// What `op` means, in ops that any target has.
Value decodeGenerically(Emitter &b, DecodeOp op);

/// The quantization parameters of an operand whose scales are tiles, for data
/// of `shape`.
Scaling getScaling(Emitter &b, const Operand &operand, Point shape);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_UTILS_H
