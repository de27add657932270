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
  for (Value value : getReturned(function))
    llvm::copy(shapes->matrices.at(value), (result++)->shape);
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
  for (Operation &op : function.front())
    if (llvm::Error error = evaluator->evaluate(&op))
      return error;
  for (auto [result, value] :
       llvm::zip_equal(evaluator->getResults(), getReturned(function)))
    result.copyFrom(evaluator->get(value));
  return llvm::Error::success();
}

llvm::Expected<double>
reference::countOperations(func::FuncOp function,
                           const QGemmTensor *arguments) {
  llvm::Expected<Shapes> shapes = inferShapes(function, arguments);
  if (!shapes)
    return shapes.takeError();
  double total = 0;
  for (MatmulOp op : function.getOps<MatmulOp>()) {
    auto [rows, columns] = shapes->matrices.at(op);
    int64_t length = shapes->matrices.at(op.getLhs())[kColumn];
    total +=
        2 * static_cast<double>(rows * columns) * static_cast<double>(length);
  }
  return total;
}
