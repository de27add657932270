// Indices in memory, and the views that are read through them.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_INDICES_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_INDICES_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// The operand of a gather or a route that holds its indices, or null.
OpOperand *getIndices(Operation *op);

/// A kernel's indices, as a matrix. A vector is one column here.
class StoredIndices {
public:
  /// `tensor` is the contents of a view, or columns of those.
  StoredIndices(Emitter &b, Value tensor);

  /// The index in a row and a column that are in bounds.
  Value read(Value row, int64_t column) const;
  /// The rows of `source` that one column of the indices numbers.
  ViewOp viewThrough(ViewOp source, int64_t column) const;

  Value rows;
  int64_t columns;

private:
  Emitter &b;
  /// The first index, and the bytes between rows and between columns.
  Value data, stride;
  int64_t step;
};

/// The same place in the matrix behind an indirect view. Its row is out of
/// bounds where there is nothing to read. Any other place is given back.
ViewPosition lookUpRow(Emitter &b, const ViewPosition &place);

/// The gather that is all that writes `view`, in a kernel that does nothing
/// else. It may be null.
GatherOp findGather(ViewOp view);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_INDICES_H
