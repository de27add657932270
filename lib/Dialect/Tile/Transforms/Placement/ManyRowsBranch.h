// A second form of a product, with kernels ahead of it, for calls with many
// rows.
//
//   kernel { matmul }   =>   if rows > most
//                              kernel { ... }      writes to the workspace
//                              kernel { matmul }   reads that
//                            else
//                              kernel { matmul }

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_MANYROWSBRANCH_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_MANYROWSBRANCH_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile {

class ManyRowsBranch {
public:
  /// Changes the copy of the product. Gives the most rows that the original
  /// keeps, or nothing to leave all as it was.
  using Rewrite = function_ref<std::optional<int64_t>(ManyRowsBranch &branch,
                                                      const Workload &work)>;

  /// Calls `rewrite` for each product that is free to differ with its rows.
  /// Kernels run in order, so all of a function's branches use the same memory.
  static void tryOnEach(Operation *root, const Target &target, Rewrite rewrite);

  /// The copy.
  KernelOp getProduct() const { return product; }

  /// Memory for a matrix of the same sizes, in a layout of rows or of columns.
  /// Null if a query cannot know those sizes.
  ViewOp allocateLike(ViewOp other, Type element, const Layout &layout);
  /// What has been allocated, if that is the same in every call.
  std::optional<int64_t> getKnownBytes() const;

  /// Adds a kernel ahead of the product that writes `compute`'s result to
  /// `view`. Returns that as the product reads it.
  Value computeAhead(ViewOp view, function_ref<Value(Emitter &)> compute);

private:
  ManyRowsBranch(KernelOp original, WorkspaceOp workspace, Value data);

  /// Has a query compute `values` before it reports the workspace's size.
  bool makeKnownEarly(ValueRange values);
  /// Returns the bytes that a call needs, or null if none takes the branch.
  Value takeRowsAbove(int64_t most, const Workload &work);

  KernelOp original, product;
  scf::IfOp branch;
  WorkspaceOp workspace;
  Value data, bytes;
};

/// A tensor that another kernel reads from memory, read again at `b`.
inline Value readAgain(Emitter &b, Value tensor) {
  return b.clone(*tensor.getDefiningOp())->getResult(0);
}

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_MANYROWSBRANCH_H
