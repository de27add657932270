#include "Evaluator.h"

#include "Messages.h"
#include "Ops.h"
#include "Rows.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static llvm::Error checkMemory(const std::string &name,
                               const QGemmTensor &tensor, int64_t rank,
                               bool isWritten) {
  if (llvm::is_contained(ArrayRef(tensor.shape, rank), 0))
    return llvm::Error::success();
  if (!tensor.data)
    return fail("{0} has no data", name);
  if (rank > 0 && tensor.shape[rank - 1] > 1 && tensor.strides[rank - 1] != 1)
    return fail("the column stride of {0} is {1}, but must be 1", name,
                tensor.strides[rank - 1]);
  for (int64_t axis = 0; axis + 1 < rank; ++axis) {
    int64_t least = isWritten ? tensor.shape[rank - 1] : 0;
    if (tensor.shape[axis] > 1 && tensor.strides[axis] < least)
      return fail("the {0} stride of {1} is {2}, but must be at least {3}",
                  axis + 2 == rank ? "row" : "matrix", name,
                  tensor.strides[axis], least);
  }
  return llvm::Error::success();
}

llvm::Expected<Evaluator> Evaluator::create(func::FuncOp function,
                                            const QGemmTensor *tensors,
                                            const HopperSums &hopperSums) {
  llvm::Expected<Shapes> shapes = inferShapes(function, tensors);
  if (!shapes)
    return shapes.takeError();
  Evaluator evaluator(function.front(), std::move(*shapes), hopperSums);
  for (BlockArgument argument : function.getArguments()) {
    int64_t rank = getRank(argument);
    if (llvm::Error error =
            checkMemory(describe(argument), *tensors, rank, false))
      return error;
    evaluator.set(argument,
                  Matrix::view(getElement(argument), *tensors++, rank));
  }
  for (auto [index, value] : llvm::enumerate(getReturned(function.front()))) {
    Matrix result = Matrix::view(getElement(value), *tensors, getRank(value));
    std::string name = describeResult(function, index);
    for (auto [axis, found, wanted] : llvm::enumerate(
             result.getExtents(), evaluator.shapes.getExtents(value)))
      if (found != wanted)
        return fail("the {0} of {1} is {2}, but must be {3}",
                    describeSize(value, axis), name, found, wanted);
    if (llvm::Error error = checkMemory(name, *tensors++, getRank(value), true))
      return error;
    evaluator.results.push_back(result);
  }
  evaluator.findLastReaders();
  return evaluator;
}

void Evaluator::findLastReaders() {
  for (Operation *op : listOps(*block))
    for (Value value : getReads(op))
      lastReaders[value] = op;
}

const Matrix *Evaluator::findResult(Value matrix) const {
  for (auto [memory, value] : llvm::zip(results, getReturned(*block)))
    if (getOrigin(value) == matrix)
      return &memory;
  return nullptr;
}

const Expression *Evaluator::findExpression(Operation *op) const {
  auto found = shapes.expressions.find(op);
  return found == shapes.expressions.end() ? nullptr : &found->second;
}

const Access *Evaluator::findView(Operation *op) const {
  auto found = shapes.views.find(op);
  return found == shapes.views.end() ? nullptr : &found->second;
}

SmallVector<Value> Evaluator::getReads(Operation *op) const {
  SmallVector<Value> reads;
  if (const Expression *expression = findExpression(op)) {
    for (const Access &input : expression->inputs)
      reads.push_back(input.source);
  } else if (const Access *view = findView(op)) {
    reads.push_back(view->source);
  } else if (!isRenaming(op) && !isa<tensor::DimOp>(op)) {
    llvm::append_range(reads, op->getOperands());
  }
  if (findSummation(op)) {
    auto product = cast<MatmulOp>(op);
    for (const Operand &side :
         {product.getLhsOperand(), product.getRhsOperand()}) {
      Operand multiplied = getMultiplied(product, side);
      reads.push_back(multiplied.data);
      llvm::append_range(reads, multiplied.getGrids());
    }
  }
  if (isRepeating(op))
    visitUsedValuesDefinedAbove(
        op->getRegions(), [&](OpOperand *use) { reads.push_back(use->get()); });
  llvm::erase_if(reads, [](Value value) { return value.getType().isIndex(); });
  for (Value &value : reads)
    value = getOrigin(value);
  return reads;
}

SmallVector<Value> Evaluator::releaseAfter(Operation *op) {
  if (op == block->getTerminator())
    return {};
  SmallVector<Value> dead = getReads(op);
  llvm::erase_if(dead, [&](Value value) { return lastReaders[value] != op; });
  for (Value value : dead)
    matrices.erase(value);
  return dead;
}

void Evaluator::set(Value matrix, Matrix value) {
  matrices.insert_or_assign(matrix, std::move(value));
}

Clause Evaluator::getClause(const Operand &operand) const {
  Clause clause{.encoding = operand.encoding,
                .constantZero = operand.constantZero,
                .origin = operand.origin};
  if (operand.zeros)
    clause.zeros = {get(operand.zeros->values), operand.zeros->block,
                    operand.encoding};
  for (const Grid &level : operand.scales)
    clause.scales.push_back({get(level.values), level.block, level.encoding});
  for (const Grid &level : operand.minimums)
    clause.minimums.push_back({get(level.values), level.block, level.encoding});
  if (operand.highBits)
    clause.highBits = get(operand.highBits->values);
  if (operand.table)
    clause.table = operand.table;
  return clause;
}

Quantized Evaluator::get(const Operand &operand) const {
  return {get(operand.data), getClause(operand)};
}

void Evaluator::compute(Operation *op, const Matrix &result) const {
  if (const Expression *expression = findExpression(op)) {
    SmallVector<Matrix, 4> inputs;
    for (const auto &[source, window] : expression->inputs)
      inputs.push_back(get(source).through(window, result.getShape()));
    elementwise(*expression, inputs, result);
    return;
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MatmulOp op) { multiply(op, result); })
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

llvm::Error Evaluator::evaluateAll() {
  for (Operation *op : listOps(*block)) {
    if (llvm::Error error = evaluate(op))
      return error;
    releaseAfter(op);
  }
  return llvm::Error::success();
}

llvm::Error Evaluator::evaluate(Operation *op) {
  if (isRepeating(op))
    return evaluateRegion(op);
  if (worksOnRows(op))
    return evaluateRows(op, *this);
  if (op->getNumResults() == 0 || isRenaming(op) ||
      op->getResult(0).getType().isIndex())
    return llvm::Error::success();
  Value value = op->getResult(0);
  Element element = getElement(value);
  Point shape = shapes.matrices.at(value);
  auto repeat = [&](int64_t bits) {
    set(value, Matrix::splat(element, shape, static_cast<Code>(bits)));
  };

  if (isa<arith::ConstantOp>(op)) {
    repeat(shapes.scalars.at(value));
  } else if (isa<tensor::EmptyOp>(op)) {
    repeat(0);
  } else if (const Access *view = findView(op)) {
    set(value, get(view->source).through(view->window, shape));
  } else {
    llvm::Expected<Matrix> result = Matrix::allocate(element, shape);
    if (!result)
      return fail("{0}: {1}", describe(op), toString(result.takeError()));
    compute(op, *result);
    set(value, std::move(*result));
  }
  return llvm::Error::success();
}
