// The producer's part of a K loop: from its acquire to its commit.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_FILLING_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_FILLING_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

class Filling {
public:
  /// None unless the loop also consumes what it fills.
  static std::vector<Filling> findAll(scf::ForOp loop) {
    std::vector<Filling> fillings;
    if (loop.getOps<WaitOp>().empty())
      return fillings;
    for (auto acquire : loop.getOps<AcquireOp>()) {
      Filling filling;
      for (Operation *op = acquire; op && !filling.commit;
           op = op->getNextNode()) {
        filling.ops.push_back(op);
        filling.commit = dyn_cast<CommitOp>(op);
      }
      if (filling.commit)
        fillings.push_back(filling);
    }
    return fillings;
  }

  /// Fills a slot for the step at `k`.
  void cloneAt(OpBuilder &b, Value k, IRMapping mapping = {}) {
    mapping.map(cast<scf::ForOp>(commit->getParentOp()).getInductionVar(), k);
    for (Operation *op : ops)
      cloneWithOperands(b, op, mapping);
  }

  /// Takes it out of the loop, but for what the consumer uses too.
  void erase() {
    for (Operation *op : llvm::reverse(ops))
      if (op->use_empty())
        op->erase();
  }

  CommitOp commit;

private:
  void cloneWithOperands(OpBuilder &b, Operation *op, IRMapping &mapping) {
    for (Value operand : op->getOperands())
      if (!mapping.contains(operand) && operand.getDefiningOp() &&
          operand.getParentBlock() == commit->getBlock())
        cloneWithOperands(b, operand.getDefiningOp(), mapping);
    b.clone(*op, mapping);
  }

  SmallVector<Operation *> ops;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_FILLING_H
