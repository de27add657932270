#include "qgemm/Reference/Checker.h"

#include "Compare.h"
#include "Estimator.h"
#include "Ops.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

namespace {
/// Judges each matrix as soon as it is defined, so that the ops after it can
/// start from what the target returned.
class Checker {
public:
  Checker(func::FuncOp function, Evaluator &evaluator, Fp8Sums fp8Sums)
      : function(function), evaluator(evaluator), estimator(evaluator, fp8Sums),
        comparisons(function.getNumResults()) {}

  llvm::Expected<SmallVector<Comparison>> run();

private:
  llvm::Expected<std::optional<Matrix>> readBack(unsigned result,
                                                 Value value) const;
  llvm::Error judgeInexact(Value value);
  void judgeExact(Value value);

  func::FuncOp function;
  Evaluator &evaluator;
  Estimator estimator;
  SmallVector<std::optional<Comparison>, 0> comparisons;
};
} // namespace

/// Only quantize says which NaN it gives.
static Nans getNans(Value value) {
  return value.getDefiningOp<QuantizeOp>() ? Nans::ByBits : Nans::AllEqual;
}

/// The target's own `value`, if that result holds it, perhaps packed.
llvm::Expected<std::optional<Matrix>> Checker::readBack(unsigned result,
                                                        Value value) const {
  SmallVector<PackOp, 1> packs;
  for (Value holder = getOrigin(getReturned(function)[result]); holder != value;
       holder = getOrigin(packs.back().getInput())) {
    packs.push_back(holder.getDefiningOp<PackOp>());
    if (!packs.back())
      return std::nullopt;
  }
  Matrix found = evaluator.getResults()[result];
  for (PackOp op : packs) {
    llvm::Expected<Matrix> unpacked = Matrix::allocate(
        getElement(op.getInput()), evaluator.getShape(op.getInput()));
    if (!unpacked)
      return unpacked.takeError();
    unpack(op.getStorageLayout(), found, *unpacked);
    found = std::move(*unpacked);
  }
  return found;
}

/// Uses the first result that holds `value`. Any other must agree with it.
llvm::Error Checker::judgeInexact(Value value) {
  for (auto [index, comparison] : llvm::enumerate(comparisons)) {
    std::optional<Matrix> found;
    if (llvm::Error error = readBack(index, value).moveInto(found))
      return error;
    if (!found)
      continue;
    estimator.sharpen(value, *found);
    comparison = compareWithin(*found, evaluator.get(value),
                               *estimator.find(value), getNans(value));
    estimator.adopt(value, *found);
    break;
  }
  return llvm::Error::success();
}

void Checker::judgeExact(Value value) {
  for (auto [returned, found, comparison] : llvm::zip_equal(
           getReturned(function), evaluator.getResults(), comparisons)) {
    if (getOrigin(returned) != value)
      continue;
    // Packing the target's own elements again leaves the padding to judge.
    if (comparison && (!comparison->passed() || !value.getDefiningOp<PackOp>()))
      continue;
    Comparison bits = compareBits(found, evaluator.get(value), getNans(value));
    if (!comparison || !bits.passed())
      comparison = bits;
  }
}

llvm::Expected<SmallVector<Comparison>> Checker::run() {
  for (BlockArgument argument : function.getArguments())
    judgeExact(argument);
  for (Operation *op : listOps(function)) {
    if (isRenaming(op))
      continue;
    if (llvm::Error error = estimator.evaluate(op))
      return error;
    for (Value value : op->getResults()) {
      if (estimator.find(value))
        if (llvm::Error error = judgeInexact(value))
          return error;
      judgeExact(value);
    }
    estimator.releaseAfter(op);
  }
  SmallVector<Comparison> verdicts;
  for (const std::optional<Comparison> &comparison : comparisons)
    verdicts.push_back(*comparison);
  return verdicts;
}

llvm::Expected<SmallVector<Comparison>>
reference::check(func::FuncOp function, const QGemmTensor *tensors,
                 Fp8Sums fp8Sums) {
  llvm::Expected<Evaluator> evaluator = Evaluator::create(function, tensors);
  if (!evaluator)
    return evaluator.takeError();
  return Checker(function, *evaluator, fp8Sums).run();
}
