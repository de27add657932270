// Computes one tile of a kernel's tensors, by following their definitions.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_TILING_TILER_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_TILING_TILER_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {

/// What a tile covers along one axis: `map(position + i)` for `i < extent`. The
/// position is a multiple of the extent.
struct Range {
  bool operator==(const Range &) const = default;

  Value position;
  int64_t extent;
  bool inBounds;
  IndexMap map;
};

using Window = std::array<Range, 2>;

inline Point getExtents(const Window &window) {
  return {window[kRow].extent, window[kColumn].extent};
}

/// Whether a size is known to be a multiple of `extent`.
bool isMultiple(Value size, int64_t extent);

class Tiler {
public:
  Tiler(Emitter &b, const Schedule &schedule);

  /// Emits one K loop for matmuls that share their lhs. tile() then uses its
  /// results.
  void emitMatmulLoop(ArrayRef<Branch> branches, const Window &window);

  /// The values of `tensor` in `window`. For a find_scale the window is its
  /// input's, and the result has one column for each block.
  Value tile(Value tensor, const Window &window);
  /// All columns of `tensor` in the rows of `window`, where a tile holds them.
  Window getWholeRows(Value tensor, const Window &window) const;

private:
  using LoopBody = function_ref<SmallVector<Value>(Range, Value, ValueRange)>;
  SmallVector<Value> buildKLoop(Value start, Value end, bool isEven,
                                bool inBounds, ValueRange initial,
                                LoopBody step);

  Value tileOp(QuantizeOp op, const Window &window);
  Value tileOp(DequantizeOp op, const Window &window);
  Value tileOp(FindScaleOp op, const Window &window);
  Value tileOp(ReduceBlocksOp op, const Window &window);
  Value reduceShortBlocks(ReduceBlocksOp op, const Window &window);
  Value tileOp(ScaledDotOp op, const Window &window);
  Value tileOp(linalg::LinalgOp op, const Window &window);
  Value tileOp(tensor::ExtractSliceOp op, const Window &window);

  // TileRows.cpp: ops that need more of a row than one element.
  Value tileOp(HadamardOp op, const Window &window);
  Value tileOp(TopKOp op, const Window &window);
  Value tileOp(GatherOp op, const Window &window);
  Value tileOp(GatherSumOp op, const Window &window);
  Value tileReduction(linalg::LinalgOp op, const Window &window);
  Value maskRows(Value values, Value tensor);
  Value reduceRows(Value values, bool takesLargest);
  /// The key and the column of one of each row's largest elements.
  struct Winner {
    Value key, column;
  };
  SmallVector<Winner> findLargest(Value keys, int64_t count,
                                  const Window &window);
  Value maskKeys(Value keys, Value tensor);

  LoadOp load(Value tensor, const Window &window);
  LoadOp loadView(ViewOp view, const Window &window);
  Value loadGrid(const Grid &grid, Point origin, Window window);
  Operand loadGrids(Operand operand, const Window &window);
  Operand loadOperand(const Operand &operand, const Window &window);
  Value splat(Value constant, const Window &window);
  Value compute(Operation *op, SmallVector<Value> operands);
  Value getMagnitudeBits(Value value);
  /// Integers in the order of the floats, with NaN above all, and back.
  Value toOrdered(Value values);
  Value fromOrdered(Value keys);
  Value accumulate(Statistic statistic, Value total, Value values);

  Emitter &b;
  TileNumerics numerics;
  const Schedule &schedule;
  /// An axis along which only index 0 is read.
  Range first;
  DenseMap<Value, SmallVector<std::pair<Window, Value>, 0>> tiles, accumulators;
  /// For each matrix of keys, its largest, as far as needed.
  DenseMap<Value, SmallVector<Winner>> winners;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_TILING_TILER_H
