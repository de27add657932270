#include "qgemm/Reference/Checker.h"

#include "../Interpreter/Ops.h"
#include "Compare.h"
#include "Estimator.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

namespace {
/// Judges each matrix as soon as it is defined, so that the ops after it can
/// start from what the target returned.
class Checker {
public:
  /// `results` are the target's values for what the block returns or yields.
  Checker(Evaluator &evaluator, Estimator estimator,
          ArrayRef<std::optional<Matrix>> results)
      : evaluator(evaluator), estimator(std::move(estimator)),
        block(evaluator.getBlock()), results(results),
        comparisons(results.size()) {}

  llvm::Error run();
  /// After run(), each of a function's results has one.
  ArrayRef<std::optional<Comparison>> getComparisons() const {
    return comparisons;
  }

private:
  /// The number of a result, and the target's values that it holds.
  using Holder = std::optional<std::pair<unsigned, Matrix>>;

  llvm::Expected<std::optional<Matrix>> readBack(unsigned result,
                                                 Value value) const;
  llvm::Expected<Holder> findHolder(Value value) const;
  llvm::Error judge(Value value);
  llvm::Error judgeInexact(Value value);
  void judgeExact(Value value);
  llvm::Error judgeRegion(Operation *op);
  llvm::Error judgeTurn(Block &region, const Turn &turn,
                        ArrayRef<Holder> holders);

  Evaluator &evaluator;
  Estimator estimator;
  Block &block;
  ArrayRef<std::optional<Matrix>> results;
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
  if (!results[result])
    return std::nullopt;
  SmallVector<PackOp, 1> packs;
  for (Value holder = getOrigin(getReturned(block)[result]); holder != value;
       holder = getOrigin(packs.back().getInput())) {
    packs.push_back(holder.getDefiningOp<PackOp>());
    if (!packs.back())
      return std::nullopt;
  }
  Matrix found = *results[result];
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

/// The first result that holds `value`. Any other must agree with it.
llvm::Expected<Checker::Holder> Checker::findHolder(Value value) const {
  for (unsigned index : llvm::seq(results.size())) {
    std::optional<Matrix> found;
    if (llvm::Error error = readBack(index, value).moveInto(found))
      return error;
    if (found)
      return std::pair(index, *found);
  }
  return std::nullopt;
}

llvm::Error Checker::judgeInexact(Value value) {
  Holder holder;
  if (llvm::Error error = findHolder(value).moveInto(holder); error || !holder)
    return error;
  const auto &[index, found] = *holder;
  estimator.sharpen(value, found);
  comparisons[index] = compareWithin(found, evaluator.get(value),
                                     *estimator.find(value), getNans(value));
  estimator.adopt(value, found);
  return llvm::Error::success();
}

void Checker::judgeExact(Value value) {
  for (auto [returned, found, comparison] :
       llvm::zip_equal(getReturned(block), results, comparisons)) {
    if (getOrigin(returned) != value)
      continue;
    // Putting the target's own elements together again leaves the padding, or
    // the rows in no group, to judge.
    if (comparison &&
        (!comparison->passed() ||
         !isa_and_present<PackOp, GroupedOp, BatchOp>(value.getDefiningOp())))
      continue;
    Comparison bits = compareBits(*found, evaluator.get(value), getNans(value));
    if (!comparison || !bits.passed())
      comparison = bits;
  }
}

llvm::Error Checker::judge(Value value) {
  if (estimator.find(value))
    if (llvm::Error error = judgeInexact(value))
      return error;
  // A region's bits are judged once its results are whole.
  if (!isRepeating(block.getParentOp()))
    judgeExact(value);
  return llvm::Error::success();
}

/// `holders` has an entry for each of the op's results.
llvm::Error Checker::judgeTurn(Block &region, const Turn &turn,
                               ArrayRef<Holder> holders) {
  auto getHolder = [&](const Cut &cut) -> const Holder & {
    return holders[cast<OpResult>(cut.whole).getResultNumber()];
  };
  SmallVector<std::optional<Matrix>> parts;
  for (const Cut &cut : turn.results)
    parts.push_back(getHolder(cut)
                        ? std::optional(cut.of(getHolder(cut)->second))
                        : std::nullopt);
  llvm::Expected<Evaluator> inner = evaluator.enter(region, turn);
  if (!inner)
    return inner.takeError();
  llvm::Expected<Estimator> estimates = estimator.enter(*inner, turn);
  if (!estimates)
    return estimates.takeError();
  Checker checker(*inner, std::move(*estimates), parts);
  if (llvm::Error error = checker.run())
    return error;
  for (auto [cut, part] : llvm::zip_equal(turn.results, checker.comparisons)) {
    if (!part)
      continue;
    // Whichever way storage is cut, its elements are judged as rows.
    if (part->worst) {
      part->worst->position[kRow] += cut.first[kRow] + cut.first[kColumn];
      part->worst->layer = cut.layer;
    }
    std::optional<Comparison> &whole = comparisons[getHolder(cut)->first];
    merge(whole ? *whole : whole.emplace(), *part);
  }
  finishTurn(turn, *inner, evaluator);
  return estimator.leave(checker.estimator, turn);
}

llvm::Error Checker::judgeRegion(Operation *op) {
  llvm::Expected<SmallVector<Turn, 0>> turns = startTurns(op, evaluator);
  if (!turns)
    return turns.takeError();
  SmallVector<Holder> holders;
  for (Value result : op->getResults())
    if (llvm::Error error = findHolder(result).moveInto(holders.emplace_back()))
      return error;
  for (const Turn &turn : *turns)
    if (llvm::Error error = judgeTurn(op->getRegion(0).front(), turn, holders))
      return error;
  return llvm::Error::success();
}

llvm::Error Checker::run() {
  for (BlockArgument argument : block.getArguments())
    if (llvm::Error error = judge(argument))
      return error;
  for (Operation *op : listOps(block)) {
    if (isRenaming(op))
      continue;
    if (llvm::Error error =
            isRepeating(op) ? judgeRegion(op) : estimator.evaluate(op))
      return error;
    for (Value value : op->getResults())
      if (llvm::Error error = judge(value))
        return error;
    estimator.releaseAfter(op);
  }
  return llvm::Error::success();
}

llvm::Expected<SmallVector<Comparison>>
reference::check(func::FuncOp function, const QGemmTensor *tensors,
                 Fp8Sums fp8Sums, const HopperSums &hopperSums) {
  llvm::Expected<Evaluator> evaluator =
      Evaluator::create(function, tensors, hopperSums);
  if (!evaluator)
    return evaluator.takeError();
  SmallVector<std::optional<Matrix>> results(evaluator->getResults());
  Checker checker(*evaluator, Estimator(*evaluator, fp8Sums), results);
  if (llvm::Error error = checker.run())
    return error;
  SmallVector<Comparison> verdicts;
  for (const std::optional<Comparison> &comparison : checker.getComparisons())
    verdicts.push_back(*comparison);
  return verdicts;
}
