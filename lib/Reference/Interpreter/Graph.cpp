#include "Graph.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static void appendOps(Block &block, SmallVector<Operation *> &ops) {
  for (Operation &op : block) {
    if (auto fused = dyn_cast<FusedOp>(op))
      appendOps(*fused.getBody(), ops);
    ops.push_back(&op);
  }
}

SmallVector<Operation *> reference::listOps(Block &block) {
  SmallVector<Operation *> ops;
  appendOps(block, ops);
  return ops;
}

bool reference::isRenaming(Operation *op) {
  return isa<tensor::CastOp, FusedOp>(isa<YieldOp>(op) ? op->getParentOp()
                                                       : op);
}

Value reference::getOrigin(Value value) {
  while (true) {
    if (auto op = value.getDefiningOp<tensor::CastOp>())
      value = op.getSource();
    else if (auto fused = value.getDefiningOp<FusedOp>())
      value = fused.getBody()->getTerminator()->getOperand(
          cast<OpResult>(value).getResultNumber());
    else
      return value;
  }
}

/// The block that lists `op`.
static Block *getListingBlock(Operation *op) {
  while (isa<FusedOp>(op->getParentOp()))
    op = op->getParentOp();
  return op->getBlock();
}

Operand reference::getMultiplied(MatmulOp product, const Operand &side) {
  auto source = getOrigin(side.data).getDefiningOp<DequantizeOp>();
  bool folds =
      source && side.isPlain() && side.getElementType().isF32() &&
      source.getType() == side.data.getType() &&
      source.getType().getShape() == source.getData().getType().getShape() &&
      getListingBlock(source) == getListingBlock(product);
  return folds ? source.getQuantized() : side;
}

ValueRange reference::getReturned(Block &block) {
  return block.getTerminator()->getOperands();
}

Element reference::getElement(Value value) {
  return Element::get(getElementTypeOrSelf(value)).value_or(Element::getI32());
}

int64_t reference::getRank(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getRank() : 0;
}
