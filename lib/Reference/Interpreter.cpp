#include "qgemm/Reference/Interpreter.h"

#include "Evaluator.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static llvm::Error answerQuery(func::FuncOp function, QGemmCall &call) {
  llvm::Expected<Shapes> shapes = inferShapes(function, call.tensors);
  if (!shapes)
    return shapes.takeError();
  QGemmTensor *result = call.tensors + function.getNumArguments();
  for (Value value : getReturned(function)) {
    int64_t rank = getRank(value);
    llvm::copy(ArrayRef(shapes->matrices.at(value)).take_back(rank),
               (result++)->shape);
  }
  call.workspaceBytes = 0;
  return llvm::Error::success();
}

llvm::Error reference::interpret(func::FuncOp function, QGemmCall &call) {
  if (call.isQuery)
    return answerQuery(function, call);
  llvm::Expected<Evaluator> evaluator =
      Evaluator::create(function, call.tensors);
  if (!evaluator)
    return evaluator.takeError();
  for (Operation *op : listOps(function)) {
    if (llvm::Error error = evaluator->evaluate(op))
      return error;
    evaluator->releaseAfter(op);
  }
  for (auto [result, value] :
       llvm::zip_equal(evaluator->getResults(), getReturned(function)))
    result.copyFrom(evaluator->get(value));
  return llvm::Error::success();
}

llvm::Expected<SmallVector<ProductSize>>
reference::measureProducts(func::FuncOp function,
                           const QGemmTensor *arguments) {
  llvm::Expected<Shapes> shapes = inferShapes(function, arguments);
  if (!shapes)
    return shapes.takeError();
  SmallVector<ProductSize> products;
  function.walk([&](MatmulOp op) {
    auto [rows, columns] = shapes->matrices.at(op);
    products.push_back(
        {op, rows, columns, shapes->matrices.at(op.getLhs())[kColumn]});
  });
  return products;
}
