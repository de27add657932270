// A block's scale is read once and repeated over the lanes, and what follows
// would be computed for each of them. This computes first and repeats last.
//
//   extf(repeat(scale))  =>  repeat(extf(scale))

#include "Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_SINKBROADCASTS
#include "Passes.h.inc"

namespace {

/// The shuffle that makes `value` by repeating a shorter vector's elements.
vector::ShuffleOp findRepeat(Value value) {
  auto shuffle = value.getDefiningOp<vector::ShuffleOp>();
  return shuffle && shuffle.getV1() == shuffle.getV2() &&
                 getLength(shuffle.getV1()) < getLength(value) &&
                 *llvm::max_element(shuffle.getMask()) <
                     getLength(shuffle.getV1())
             ? shuffle
             : nullptr;
}

void sink(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1 ||
      op->getNumOperands() == 0)
    return;
  vector::ShuffleOp first = findRepeat(op->getOperand(0));
  if (!first)
    return;
  auto shorten = [&](Value value) {
    return VectorType::get(getLength(first.getV1()),
                           getElementTypeOrSelf(value));
  };
  Emitter b(op);
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    SplatElementsAttr splat;
    vector::ShuffleOp repeat = findRepeat(operand);
    if (repeat && repeat.getMask() == first.getMask() &&
        repeat.getV1().getType() == shorten(operand))
      operands.push_back(repeat.getV1());
    else if (matchPattern(operand, m_Constant(&splat)))
      operands.push_back(
          b.make<arith::ConstantOp>(splat.resizeSplat(shorten(operand))));
    else
      return;
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(shorten(op->getResult(0)));
  replaceOp(op, b.pick(copy->getResult(0), first.getMask()));
}

struct SinkBroadcasts : impl::SinkBroadcastsBase<SinkBroadcasts> {
  void runOnOperation() override {
    for (auto kernel : collect<KernelOp>(getOperation()))
      kernel.walk(sink);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
