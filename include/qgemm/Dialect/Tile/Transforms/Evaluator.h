// Computes a fragment of a tile by following the tile's definition back to its
// loads. The CPU's vectors and the GPU's registers both come from here.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_EVALUATOR_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_EVALUATOR_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// The elements of a tile at `base + offset + layout.at(i)`.
struct Fragment {
  Fragment shifted(Point by) const;
  /// What is left of it in a tile whose extent along `axis` is 1.
  Fragment without(unsigned axis) const;
  Fragment transposed() const;
  /// The runs of `length` columns that it touches, in a tile with one column
  /// for each.
  Fragment inRuns(int64_t length) const;
  Value getBase(Emitter &b, unsigned axis) const;
  /// Where it starts in a view, for a tile at `place`.
  ViewPosition within(Emitter &b, ViewPosition place) const;
  bool operator==(const Fragment &) const = default;

  /// Null stands for zero.
  Position base;
  Point offset = {0, 0};
  Layout layout;
  /// What the base's column must still be divided by.
  int64_t runLength = 1;
};

/// The same elements in another order.
Value reorder(Emitter &b, Value values, const Layout &from, const Layout &to);

/// Reads happen where a fragment is asked for, not where the load stands. So
/// ask before anything overwrites the memory that a tile was loaded from.
class Evaluator {
public:
  explicit Evaluator(Emitter &b) : b(b) {}
  virtual ~Evaluator() = default;

  /// Fails on an op that makes a tile in a way that get() cannot follow.
  static LogicalResult verifyTiles(Operation *root);

  Value get(Value tile, const Fragment &fragment);
  /// Says that `value` is that fragment of `tile`.
  void bind(Value tile, const Fragment &fragment, Value value);
  void write(StoreOp store, const Fragment &fragment, Value value);

protected:
  /// What is bound to that fragment and is in scope, or null.
  Value lookUp(Value tile, const Fragment &fragment);

  /// Computes that fragment of the op's result.
  virtual Value evaluate(Operation *op, const Fragment &fragment);
  virtual Value multiply(DotOp dot, const Fragment &fragment) = 0;
  /// This thread's fragments of the runs that a reduction's results come from.
  virtual SmallVector<Fragment> getRuns(const Fragment &results,
                                        int64_t length) = 0;
  /// Combines those fragments element by element. The result has the layout of
  /// the first.
  virtual Value combineParts(Value tile, ArrayRef<Fragment> parts,
                             function_ref<Value(Value, Value)> combine);
  /// Brings in what other threads hold of those runs.
  virtual Value combineThreads(Value own, const Fragment &results,
                               int64_t length,
                               function_ref<Value(Value, Value)> combine) {
    return own;
  }
  /// The elements of `tile` whose columns differ from the fragment's in the one
  /// bit `distance`, and which lie outside it.
  virtual Value exchange(Value tile, const Fragment &fragment,
                         int64_t distance);

  Emitter &b;

private:
  Value read(LoadOp load, const Fragment &fragment);
  Value readEachBlock(LoadOp load, const Fragment &fragment, unsigned axis,
                      Value start);
  Value broadcast(Value source, const Fragment &fragment);
  Value repeat(RepeatOp op, const Fragment &fragment);
  Value mask(MaskOp op, const Fragment &fragment);
  Value reduce(ReduceOp op, const Fragment &fragment);
  Value numberColumns(const Fragment &fragment);
  Value butterfly(ButterflyOp op, const Fragment &fragment);

  DenseMap<Value, SmallVector<std::pair<Fragment, Value>, 0>> known;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_EVALUATOR_H
