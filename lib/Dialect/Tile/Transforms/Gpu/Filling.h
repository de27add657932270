// The producer's part of a K loop: from its acquire to its commit.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_FILLING_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_FILLING_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// The start of a loop's body, up to and including a commit.
class Filling {
public:
  /// Nothing unless the loop around `commit` also consumes the ring.
  static std::optional<Filling> of(CommitOp commit) {
    auto loop = dyn_cast<scf::ForOp>(commit->getParentOp());
    if (!loop || loop.getOps<WaitOp>().empty())
      return std::nullopt;
    Filling filling;
    filling.loop = loop;
    for (Operation &op : llvm::make_range(loop.getBody()->begin(),
                                          std::next(commit->getIterator())))
      filling.ops.push_back(&op);
    return filling;
  }

  /// Fills a slot for the step at `k`.
  void cloneAt(OpBuilder &b, Value k, IRMapping mapping = {}) {
    mapping.map(loop.getInductionVar(), k);
    for (Operation *op : ops)
      b.clone(*op, mapping);
  }

  /// Takes it out of the loop, but for what the consumer uses too.
  void erase() {
    for (Operation *op : llvm::reverse(ops))
      if (op->use_empty())
        op->erase();
  }

  scf::ForOp loop;

private:
  SmallVector<Operation *> ops;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_FILLING_H
