// The bounds of row reductions, concatenation, and the ops of QGemmRowOps.td.

#include "Estimator.h"

#include "../Interpreter/Messages.h"
#include "../Interpreter/Rows.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static constexpr Element kF32 = Element::getF32();

/// One operation in f32.
template <typename Function>
static Interval apply(const Interval &a, const Interval &b, Function function) {
  return mapIntervals(a, b, function).roundTo(kF32);
}

static Interval boundMaximum(const Bounds &input, Interval total, int64_t row) {
  Step step{Step::Kind::Maximum, kF32};
  for (int64_t column : llvm::seq(input.getShape()[kColumn]))
    total = apply(total, input.get(row, column),
                  [&](double a, double b) { return step.apply(a, b, 0); });
  return total;
}

static Interval boundSum(const Bounds &input, Interval total, int64_t row,
                         Confidence confidence) {
  int64_t length = input.getShape()[kColumn];
  auto getMagnitude = [](const Interval &term) {
    double largest = 0;
    term.forEachExtreme([&](double x) {
      largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
    });
    return largest;
  };
  double magnitudes = getMagnitude(total);
  for (int64_t column : llvm::seq(length)) {
    Interval term = input.get(row, column);
    magnitudes += getMagnitude(term);
    total = mapIntervals(total, term, std::plus());
  }
  // The roundings on the way from any one term, and how far they walk.
  double roundings = 32 + (static_cast<double>(length) / 16);
  double error = 0x1p-24 * magnitudes *
                 (confidence == kSure ? roundings : std::sqrt(roundings));
  // A sum of zeros may have either sign.
  if (total.hasNumbers())
    total = {-(error - total.low), total.high + error, total.mayBeNan};
  // A partial sum may overflow where the whole does not.
  if (magnitudes + error > kF32.getLargest())
    total.mayBeNan = total.mayBeInfinite = true;
  return total.roundTo(kF32);
}

static void boundHadamard(HadamardOp op, const Bounds &input,
                          const Bounds &result) {
  auto length = static_cast<int64_t>(op.getLength());
  Interval factor = Interval::of(getNormalization(op));
  forEachTile(input.getShape(), {1, length}, 200, [&](const Tile &block) {
    auto [row, first] = block.first;
    SmallVector<Interval, 128> values;
    for (int64_t i : llvm::seq(length))
      values.push_back(input.get(row, first + i));
    forEachButterfly(length, [&](int64_t low, int64_t high) {
      Interval sum = apply(values[low], values[high], std::plus());
      values[high] = apply(values[low], values[high], std::minus());
      values[low] = sum;
    });
    for (int64_t i : llvm::seq(length))
      result.set(row, first + i, apply(values[i], factor, std::multiplies()));
  });
}

/// Whether every target must find the same `count` columns, in that order.
static bool isOrderCertain(const Matrix &keys, const Bounds &bounds,
                           int64_t row, int64_t count) {
  SmallVector<int64_t> order = findLargest(keys, row, keys.getColumns());
  for (int64_t rank : llvm::seq(count)) {
    Interval key = bounds.get(row, order[rank]);
    for (int64_t column : ArrayRef(order).drop_front(rank + 1)) {
      Interval other = bounds.get(row, column);
      if (!(key.isSingle() && other.isSingle()) &&
          (other.mayBeNan || other.mayBeInfinite || key.mayBeInfinite ||
           key.low <= other.high))
        return false;
    }
  }
  return true;
}

llvm::Error Estimator::checkOrder(TopKOp op) const {
  const Matrix &keys = evaluator.get(op.getKeys());
  Bounds bounds = getBounds(op.getKeys(), kSure);
  for (int64_t row = 0; !bounds.isExact() && row < keys.getRows(); ++row)
    if (!isOrderCertain(keys, bounds, row, op.getType().getDimSize(kColumn)))
      return fail("cannot check {0}: targets may order row {1} of {2} "
                  "differently; return that tensor too, and each step is "
                  "checked from the target's own values",
                  describe(op.getOperation()), row, describe(op.getKeys()));
  return llvm::Error::success();
}

void Estimator::boundGather(Operation *op, Confidence confidence,
                            Encoding encoding, const Bounds &result) const {
  Bounds source = getBounds(op->getOperand(0), confidence, encoding);
  auto sum = dyn_cast<GatherSumOp>(op);
  std::optional<Bounds> weights;
  if (sum)
    weights = getBounds(sum.getWeights(), confidence);
  Interval nothing =
      Interval::of(getElement(op->getResult(0)).decode(0, encoding));
  forEachElement(result.getShape(), [&](int64_t row, int64_t column) {
    Interval total = nothing;
    for (int64_t j : llvm::seq(sum ? weights->getShape()[kColumn] : 1)) {
      int32_t index = getIndex(op, evaluator, row, j);
      if (index < 0)
        continue;
      Interval term = source.get(index, column);
      total = sum ? apply(total,
                          apply(weights->get(row, j), term, std::multiplies()),
                          std::plus())
                  : term;
    }
    result.set(row, column, total);
  });
}

void Estimator::boundRows(Operation *op, Confidence confidence,
                          const Bounds &result) const {
  auto getOperand = [&](unsigned number) {
    return getBounds(op->getOperand(number), confidence);
  };
  Bounds input = getOperand(0);
  if (isa<tensor::ConcatOp>(op)) {
    Window window = Window::whole();
    for (unsigned number : llvm::seq(op->getNumOperands())) {
      Bounds part = getOperand(number);
      result.through(window, part.getShape()).copyFrom(part);
      window.first[kColumn] += part.getShape()[kColumn];
    }
  } else if (auto transform = dyn_cast<HadamardOp>(op)) {
    boundHadamard(transform, input, result);
  } else if (isa<GatherOp, GatherSumOp>(op)) {
    const Estimate *source = find(op->getOperand(0));
    boundGather(op, confidence, source ? source->encoding : Encoding::Signed,
                result);
  } else if (isa<TopKOp>(op)) {
    Bounds values = getOperand(1);
    const Matrix &keys = evaluator.get(op->getOperand(0));
    int64_t count = result.getShape()[kColumn];
    forEachRow(keys.getShape(), [&](int64_t row) {
      SmallVector<int64_t> columns = findLargest(keys, row, count);
      for (int64_t rank : llvm::seq(count))
        result.set(row, rank, values.get(row, columns[rank]));
    });
  } else {
    Bounds initial = getOperand(1);
    forEachRow(input.getShape(), [&](int64_t row) {
      result.set(row, 0,
                 sumsRows(op)
                     ? boundSum(input, initial.get(row, 0), row, confidence)
                     : boundMaximum(input, initial.get(row, 0), row));
    });
  }
}
