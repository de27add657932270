#include "qgemm/Reference/Checker.h"

#include "Compare.h"
#include "Evaluator.h"
#include "Messages.h"
#include "Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

namespace {
/// Evaluates a function, with an Estimate for each matrix that is not exact.
class Checker {
public:
  Checker(func::FuncOp function, Evaluator evaluator, Fp8Sums fp8Sums)
      : function(function), evaluator(std::move(evaluator)), fp8Sums(fp8Sums),
        comparisons(function.getNumResults()) {}

  llvm::Expected<SmallVector<Comparison>> run();

private:
  llvm::Error checkOperands(Operation *op) const;
  bool isExact(Operation *op) const;
  llvm::Error estimate(Operation *op);
  Uncertain getUncertain(const Operand &operand) const;
  void judge(Value value);

  func::FuncOp function;
  Evaluator evaluator;
  Fp8Sums fp8Sums;
  DenseMap<Value, Estimate> estimates;
  SmallVector<Comparison> comparisons;
};
} // namespace

static Value skipCasts(Value value) {
  while (auto cast = value.getDefiningOp<tensor::CastOp>())
    value = cast.getSource();
  return value;
}

static bool readsElements(Operation *op) {
  return !isa<tensor::DimOp, linalg::FillOp>(op);
}

/// Whether a small error in this operand makes a small error in the result.
static bool carriesBound(OpOperand &use) {
  if (auto op = dyn_cast<MatmulOp>(use.getOwner()))
    return &use == &op.getLhsMutable() || &use == &op.getRhsMutable() ||
           &use == &op.getDestMutable();
  if (auto op = dyn_cast<DequantizeOp>(use.getOwner()))
    return &use == &op.getDataMutable();
  return isa<tensor::CastOp, func::ReturnOp>(use.getOwner());
}

llvm::Error Checker::checkOperands(Operation *op) const {
  if (!readsElements(op))
    return llvm::Error::success();
  for (OpOperand &use : op->getOpOperands()) {
    Value source = skipCasts(use.get());
    if (source.getDefiningOp<tensor::EmptyOp>() && !isa<tensor::CastOp>(op))
      return fail("cannot check {0}: it reads {1}, whose elements are "
                  "undefined; use tensor.splat or linalg.fill",
                  describe(op), describe(source));
    if (estimates.contains(use.get()) && !carriesBound(use))
      return fail("cannot check {0}: it reads {1}, whose last bits depend on "
                  "the order of a floating-point sum; return that tensor too, "
                  "and each step is checked from the target's own values",
                  describe(op), describe(use.get()));
  }
  return llvm::Error::success();
}

bool Checker::isExact(Operation *op) const {
  if (!readsElements(op) || isa<func::ReturnOp>(op))
    return true;
  if (llvm::any_of(op->getOperands(),
                   [&](Value value) { return estimates.contains(value); }))
    return false;
  auto product = dyn_cast<MatmulOp>(op);
  return !product ||
         followsIntegerFormula(evaluator.get(product.getLhsOperand()),
                               evaluator.get(product.getRhsOperand()));
}

Uncertain Checker::getUncertain(const Operand &operand) const {
  Uncertain uncertain{evaluator.get(operand)};
  if (auto found = estimates.find(operand.data); found != estimates.end())
    uncertain.bound = found->second.bound;
  return uncertain;
}

llvm::Error Checker::estimate(Operation *op) {
  Value value = op->getResult(0);
  auto define = [&](Estimate estimate) {
    evaluator.set(value, estimate.ideal);
    estimates.try_emplace(value, std::move(estimate));
    return llvm::Error::success();
  };
  if (auto cast = dyn_cast<tensor::CastOp>(op))
    return define(estimates.at(cast.getSource()));

  llvm::Expected<Estimate> result =
      Estimate::allocate(evaluator.getShape(value));
  if (!result)
    return fail("{0}: {1}", describe(op), toString(result.takeError()));
  if (auto product = dyn_cast<MatmulOp>(op)) {
    Uncertain dest{{evaluator.get(product.getDest())}};
    if (estimates.contains(product.getDest()))
      dest.bound = estimates.at(product.getDest()).bound;
    estimateMatmul(getUncertain(product.getLhsOperand()),
                   getUncertain(product.getRhsOperand()), dest,
                   getElement(value), fp8Sums, *result);
  } else {
    Operand operand = cast<DequantizeOp>(op).getQuantized();
    estimateDequantize(estimates.at(operand.data),
                       evaluator.get(operand).clause, getElement(value),
                       *result);
  }
  return define(std::move(*result));
}

void Checker::judge(Value value) {
  // Only quantize says which NaN it gives.
  Nans nans = skipCasts(value).getDefiningOp<QuantizeOp>() ? Nans::ByBits
                                                           : Nans::AllEqual;
  const Matrix *judged = nullptr;
  for (auto [returned, found, comparison] : llvm::zip_equal(
           getReturned(function), evaluator.getResults(), comparisons)) {
    if (returned != value)
      continue;
    comparison = estimates.contains(value)
                     ? compareWithin(found, estimates.at(value))
                     : compareBits(found, evaluator.get(value), nans);
    judged = &found;
  }
  // Now it is known what the target's later ops started from.
  if (judged && estimates.erase(value))
    evaluator.set(value, *judged);
}

llvm::Expected<SmallVector<Comparison>> Checker::run() {
  for (BlockArgument argument : function.getArguments())
    judge(argument);
  for (Operation &op : function.front()) {
    if (llvm::Error error = checkOperands(&op))
      return error;
    if (llvm::Error error =
            isExact(&op) ? evaluator.evaluate(&op) : estimate(&op))
      return error;
    for (Value value : op.getResults())
      judge(value);
  }
  return std::move(comparisons);
}

llvm::Expected<SmallVector<Comparison>>
reference::check(func::FuncOp function, const QGemmTensor *tensors,
                 Fp8Sums fp8Sums) {
  llvm::Expected<Evaluator> evaluator = Evaluator::create(function, tensors);
  if (!evaluator)
    return evaluator.takeError();
  return Checker(function, std::move(*evaluator), fp8Sums).run();
}
