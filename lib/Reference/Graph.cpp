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

SmallVector<Operation *> reference::listOps(func::FuncOp function) {
  SmallVector<Operation *> ops;
  appendOps(function.front(), ops);
  return ops;
}

bool reference::isRenaming(Operation *op) {
  return isa<tensor::CastOp, FusedOp, YieldOp>(op);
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

ValueRange reference::getReturned(func::FuncOp function) {
  return function.front().getTerminator()->getOperands();
}

Element reference::getElement(Value value) {
  return *Element::get(getElementTypeOrSelf(value));
}

int64_t reference::getRank(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getRank() : 0;
}
