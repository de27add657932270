#include "Evaluator.h"

#include "Messages.h"
#include "Ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

Element reference::getElement(Value matrix) {
  return *Element::get(getElementTypeOrSelf(matrix));
}

ValueRange reference::getReturned(func::FuncOp function) {
  return function.front().getTerminator()->getOperands();
}

static llvm::Error checkMemory(const std::string &name,
                               const QGemmTensor &tensor, bool isWritten) {
  int64_t rows = tensor.shape[kRow], columns = tensor.shape[kColumn];
  if (rows == 0 || columns == 0)
    return llvm::Error::success();
  if (!tensor.data)
    return fail("{0} has no data", name);
  if (columns > 1 && tensor.strides[kColumn] != 1)
    return fail("the column stride of {0} is {1}, but must be 1", name,
                tensor.strides[kColumn]);
  int64_t least = isWritten ? columns : 0;
  if (rows > 1 && tensor.strides[kRow] < least)
    return fail("the row stride of {0} is {1}, but must be at least {2}", name,
                tensor.strides[kRow], least);
  return llvm::Error::success();
}

llvm::Expected<Evaluator> Evaluator::create(func::FuncOp function,
                                            const QGemmTensor *tensors) {
  llvm::Expected<Shapes> shapes = inferShapes(function, tensors);
  if (!shapes)
    return shapes.takeError();
  Evaluator evaluator(std::move(*shapes));
  for (BlockArgument argument : function.getArguments()) {
    const QGemmTensor &tensor = *tensors++;
    if (llvm::Error error = checkMemory(describe(argument), tensor, false))
      return error;
    evaluator.set(argument, Matrix::view(getElement(argument), tensor));
  }
  for (auto [index, value] : llvm::enumerate(getReturned(function))) {
    const QGemmTensor &tensor = *tensors++;
    std::string name = describeResult(function, index);
    Point wanted = evaluator.shapes.matrices.at(value);
    for (unsigned axis : {kRow, kColumn})
      if (tensor.shape[axis] != wanted[axis])
        return fail("the {0} count of {1} is {2}, but must be {3}",
                    axis == kRow ? "row" : "column", name, tensor.shape[axis],
                    wanted[axis]);
    if (llvm::Error error = checkMemory(name, tensor, true))
      return error;
    evaluator.results.push_back(Matrix::view(getElement(value), tensor));
  }
  return evaluator;
}

void Evaluator::set(Value matrix, Matrix value) {
  matrices.insert_or_assign(matrix, std::move(value));
}

Clause Evaluator::getClause(const Operand &operand) const {
  Clause clause{.encoding = operand.encoding,
                .constantZero = operand.constantZero,
                .origin = operand.origin};
  if (operand.zeros)
    clause.zeros = {get(operand.zeros->values), operand.zeros->block};
  for (const Grid &level : operand.scales)
    clause.scales.push_back({get(level.values), level.block});
  return clause;
}

Quantized Evaluator::get(const Operand &operand) const {
  return {get(operand.data), getClause(operand)};
}

void Evaluator::compute(Operation *op, const Matrix &result) const {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MatmulOp op) {
        matmul(get(op.getLhsOperand()), get(op.getRhsOperand()),
               get(op.getDest()), result);
      })
      .Case([&](FindScaleOp op) {
        float global = op.getGlobal() ? get(op.getGlobal()).getValue(0, 0) : 1;
        findScale(op, get(op.getInput()), global, result);
      })
      .Case([&](QuantizeOp op) {
        quantize(op, get(op.getInput()), getClause(op.getQuantized()), result);
      })
      .Case(
          [&](DequantizeOp op) { dequantize(get(op.getQuantized()), result); })
      .Case([&](UnpackOp op) {
        unpack(op.getStorageLayout(), get(op.getStorage()), result);
      })
      .Case([&](PackOp op) {
        pack(op.getStorageLayout(), get(op.getInput()), result);
      });
}

llvm::Error Evaluator::evaluate(Operation *op) {
  if (op->getNumResults() == 0 || !isa<ShapedType>(op->getResult(0).getType()))
    return llvm::Error::success();
  Value value = op->getResult(0);
  Element element = getElement(value);
  Point shape = shapes.matrices.at(value);
  auto repeat = [&](int64_t bits) {
    set(value, Matrix::splat(element, shape, static_cast<Code>(bits)));
  };

  if (isa<arith::ConstantOp>(op)) {
    repeat(shapes.scalars.at(value));
  } else if (isa<tensor::SplatOp, linalg::FillOp>(op)) {
    repeat(shapes.scalars.at(op->getOperand(0)));
  } else if (isa<tensor::EmptyOp>(op)) {
    repeat(0);
  } else if (isa<tensor::CastOp>(op)) {
    set(value, get(op->getOperand(0)));
  } else {
    llvm::Expected<Matrix> result = Matrix::allocate(element, shape);
    if (!result)
      return fail("{0}: {1}", describe(op), toString(result.takeError()));
    compute(op, *result);
    set(value, std::move(*result));
  }
  return llvm::Error::success();
}
