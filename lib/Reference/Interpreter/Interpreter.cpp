#include "qgemm/Reference/Interpreter.h"

#include "Regions.h"
#include "Rows.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static llvm::Error answerQuery(func::FuncOp function, QGemmCall &call) {
  llvm::Expected<Shapes> shapes = inferShapes(function, call.tensors);
  if (!shapes)
    return shapes.takeError();
  QGemmTensor *result = call.tensors + function.getNumArguments();
  for (Value value : getReturned(function.front())) {
    QGemmTensor dense =
        describeDense(nullptr, shapes->getExtents(value), getRank(value));
    std::copy_n(dense.shape, getRank(value), (result++)->shape);
  }
  call.workspaceBytes = 0;
  return llvm::Error::success();
}

llvm::Error reference::interpret(func::FuncOp function, QGemmCall &call,
                                 const HopperSums &hopperSums) {
  if (call.isQuery)
    return answerQuery(function, call);
  llvm::Expected<Evaluator> evaluator =
      Evaluator::create(function, call.tensors, hopperSums);
  if (!evaluator)
    return evaluator.takeError();
  if (llvm::Error error = evaluator->evaluateAll())
    return error;
  for (auto [result, value] :
       llvm::zip_equal(evaluator->getResults(), getReturned(function.front())))
    result.copyFrom(evaluator->get(value));
  return llvm::Error::success();
}

llvm::Expected<SmallVector<ProductSize>>
reference::measureProducts(func::FuncOp function,
                           const QGemmTensor *arguments) {
  llvm::Expected<Shapes> shapes = inferShapes(function, arguments);
  if (!shapes)
    return shapes.takeError();
  SmallVector<ProductSize> products = shapes->products;
  for (ProductSize &product : products) {
    auto op = product.op->getParentOfType<GroupedOp>();
    auto bounds = op ? dyn_cast<BlockArgument>(op.getBounds()) : nullptr;
    if (!bounds || bounds.getOwner() != &function.front())
      continue;
    const QGemmTensor &tensor = arguments[bounds.getArgNumber()];
    if (!tensor.data) {
      product.rows *= op.getMasked() ? tensor.shape[0] : 1;
      continue;
    }
    llvm::Expected<SmallVector<Point>> groups = readGroups(
        op, Matrix::view(Element::getI32(), tensor, 1), countRows(op, *shapes));
    if (!groups)
      return groups.takeError();
    product.rows = 0;
    for (auto [first, end] : *groups)
      product.rows += end - first;
  }
  return products;
}

llvm::Expected<Room> reference::findRoom(func::FuncOp function,
                                         const QGemmTensor *arguments,
                                         Value bounds) {
  llvm::Expected<Shapes> shapes = inferShapes(function, arguments);
  if (!shapes)
    return shapes.takeError();
  // Offsets that fit are valid counts too.
  Room room{kMaxSize, true};
  SmallVector<Value> names = {bounds};
  while (!names.empty()) {
    for (Operation *user : names.pop_back_val().getUsers()) {
      if (auto op = dyn_cast<GroupedOp>(user)) {
        room.rows = std::min(room.rows, countRows(op, *shapes));
        room.isMasked &= op.getMasked();
      } else if (isa<RouteOp, GatherOp, GatherSumOp>(user)) {
        room.rows = std::min(room.rows, countChoices(user, *shapes));
        room.holdsIndices = true;
      } else if (isRenaming(user) || shapes->views.contains(user)) {
        llvm::append_range(names, user->getResults());
      }
    }
  }
  return room;
}
