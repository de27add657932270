// The views of a call's arguments, results and workspace.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_MEMORY_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_MEMORY_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// A tensor of rank 3 gets a view of its first matrix, with a `qtile.stack` for
/// its data.
class Memory {
public:
  Memory(Emitter &b, Value call) : b(b), call(call) {}

  /// Checks the argument's sizes against its type.
  ViewOp bindArgument(Value tensor, size_t number);
  /// Answers a query, and otherwise checks the results' sizes.
  SmallVector<ViewOp> bindResults(ValueRange results, size_t firstNumber);

  /// Adds a row-major buffer for `tensor` to the workspace: one for each group
  /// if the groups are masked, and only for `problem` if that is given. The
  /// results must be bound.
  ViewOp allocate(Value tensor, std::optional<unsigned> problem = {});
  /// `storage` seen as the matrix that it holds.
  ViewOp reinterpret(ViewOp storage, Value matrix, const Layout &layout);
  /// A buffer with no padding, seen with the rows of `matrix`.
  ViewOp reshape(ViewOp buffer, Value matrix);
  /// Some columns of a row-major matrix of whole bytes.
  ViewOp viewColumns(ViewOp whole, int64_t first, int64_t count);
  /// The rows or the elements of a row-major tensor, as a stack of `entry`.
  ViewOp viewEntries(ViewOp whole, Value entry);
  /// The current problem's view. All must have one layout.
  ViewOp viewChoice(ArrayRef<ViewOp> views, Value tensor);
  /// One problem's view.
  ViewOp viewPick(ViewOp each, BatchExtractOp tensor);

private:
  ViewOp viewParameter(Value tensor, size_t number, const Twine &name,
                       function_ref<Value(unsigned, Value)> getWanted);
  Value stackUp(Value data, Value count, Value every);

  Emitter &b;
  Value call;
  WorkspaceOp workspace;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_MEMORY_H
