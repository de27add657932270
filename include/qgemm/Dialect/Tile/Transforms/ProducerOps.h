// The producer's ops in a K loop: from a `qtile.producer_acquire` to its
// `qtile.producer_commit`.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_PRODUCEROPS_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_PRODUCEROPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

class ProducerOps {
public:
  /// None unless the loop also consumes what it fills.
  static std::vector<ProducerOps> findAll(scf::ForOp loop) {
    std::vector<ProducerOps> producers;
    if (loop.getOps<ConsumerWaitOp>().empty())
      return producers;
    for (auto acquire : loop.getOps<ProducerAcquireOp>()) {
      ProducerOps producer;
      for (Operation *op = acquire; op && !producer.commit;
           op = op->getNextNode()) {
        producer.ops.push_back(op);
        producer.commit = dyn_cast<ProducerCommitOp>(op);
      }
      if (producer.commit)
        producers.push_back(producer);
    }
    return producers;
  }

  /// Fills a stage for the step at `k`.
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

  ProducerCommitOp commit;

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

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_PRODUCEROPS_H
