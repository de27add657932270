#include "Rows.h"

#include "Interval.h"
#include "Messages.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static constexpr Element kF32 = Element::getF32();

void reference::forEachRow(Point shape, function_ref<void(int64_t)> visit) {
  forEachTile({shape[kRow], 1}, {1, 1},
              10 * static_cast<double>(shape[kColumn]),
              [&](const Tile &tile) { visit(tile.first[kRow]); });
}

float reference::getNormalization(HadamardOp op) {
  return static_cast<float>(1 / std::sqrt(static_cast<double>(op.getLength())));
}

int32_t reference::getIndex(Operation *op, const Evaluator &evaluator,
                            int64_t row, int64_t j) {
  Value indices = op->getOperand(1);
  const Matrix &matrix = evaluator.get(indices);
  return static_cast<int32_t>(getRank(indices) == 1 ? matrix.getCode(0, row)
                                                    : matrix.getCode(row, j));
}

SmallVector<int64_t> reference::findLargest(const Matrix &keys, int64_t row,
                                            int64_t count) {
  auto columns = llvm::to_vector(llvm::seq(keys.getColumns()));
  llvm::stable_sort(columns, [&](int64_t first, int64_t second) {
    float one = keys.getValue(row, first), other = keys.getValue(row, second);
    return !std::isnan(other) && (std::isnan(one) || one > other);
  });
  columns.truncate(count);
  return columns;
}

static llvm::Error checkIndices(Operation *op, const Evaluator &evaluator) {
  if (!isa<RouteOp, GatherOp, GatherSumOp>(op))
    return llvm::Error::success();
  Value value = op->getOperand(isa<RouteOp>(op) ? 0 : 1);
  const Matrix &indices = evaluator.get(value);
  int64_t end = countChoices(op, evaluator.getShapes());
  for (int64_t row : llvm::seq(indices.getRows()))
    for (int64_t column : llvm::seq(indices.getColumns()))
      if (auto index = static_cast<int32_t>(indices.getCode(row, column));
          index < -1 || index >= end)
        return fail("an index in {0} is {1}, but must be from -1 to {2} ({3})",
                    describe(value), index, end - 1,
                    isa<RouteOp>(op) ? "R3" : "I3");
  return llvm::Error::success();
}

static void reduce(Operation *op, const Evaluator &evaluator) {
  const Matrix &input = evaluator.get(op->getOperand(0)),
               &initial = evaluator.get(op->getOperand(1)),
               &result = evaluator.get(op->getResult(0));
  Step step{sumsRows(op) ? Step::Kind::Add : Step::Kind::Maximum, kF32};
  forEachRow(input.getShape(), [&](int64_t row) {
    double total = initial.getValue(row, 0);
    for (int64_t column : llvm::seq(input.getColumns()))
      total = step.apply(total, input.getValue(row, column), 0);
    result.setCode(row, 0, kF32.round(total));
  });
}

static void compute(tensor::ConcatOp op, const Evaluator &evaluator) {
  Window window = Window::whole();
  for (Value value : op.getInputs()) {
    const Matrix &input = evaluator.get(value);
    evaluator.get(op).through(window, input.getShape()).copyFrom(input);
    window.first[kColumn] += input.getColumns();
  }
}

static void compute(HadamardOp op, const Evaluator &evaluator) {
  const Matrix &input = evaluator.get(op.getInput()),
               &result = evaluator.get(op);
  auto length = static_cast<int64_t>(op.getLength());
  float factor = getNormalization(op);
  forEachTile(input.getShape(), {1, length}, 20, [&](const Tile &block) {
    auto [row, first] = block.first;
    SmallVector<float, 128> values;
    for (int64_t i : llvm::seq(length))
      values.push_back(input.getValue(row, first + i));
    forEachButterfly(length, [&](int64_t low, int64_t high) {
      values[high] =
          std::exchange(values[low], values[low] + values[high]) - values[high];
    });
    for (int64_t i : llvm::seq(length))
      result.setCode(row, first + i, kF32.round(values[i] * factor));
  });
}

static void compute(TopKOp op, const Evaluator &evaluator) {
  const Matrix &keys = evaluator.get(op.getKeys()), &result = evaluator.get(op);
  const Matrix *values =
      op.getValues() ? &evaluator.get(op.getValues()) : nullptr;
  forEachRow(keys.getShape(), [&](int64_t row) {
    SmallVector<int64_t> columns = findLargest(keys, row, result.getColumns());
    for (int64_t rank : llvm::seq(result.getColumns()))
      result.setCode(row, rank,
                     values ? values->getCode(row, columns[rank])
                            : static_cast<Code>(columns[rank]));
  });
}

static void compute(RouteOp op, const Evaluator &evaluator) {
  constexpr auto kNone = static_cast<Code>(-1);
  const Matrix &ids = evaluator.get(op.getIds()),
               &ends = evaluator.get(op.getEnds()),
               &rows = evaluator.get(op.getRows()),
               &places = evaluator.get(op.getPlaces());
  std::vector<std::vector<Point>> groups(ends.getColumns());
  for (int64_t row : llvm::seq(ids.getRows()))
    for (int64_t column : llvm::seq(ids.getColumns())) {
      places.setCode(row, column, kNone);
      if (Code id = ids.getCode(row, column); id != kNone)
        groups[id].push_back({row, column});
    }
  int64_t next = 0;
  for (int64_t group : llvm::seq(ends.getColumns())) {
    for (auto [row, column] : groups[group]) {
      rows.setCode(0, next, static_cast<Code>(row));
      places.setCode(row, column, static_cast<Code>(next++));
    }
    ends.setCode(0, group, static_cast<Code>(next));
  }
  for (; next < rows.getColumns(); ++next)
    rows.setCode(0, next, kNone);
}

static void compute(GatherOp op, const Evaluator &evaluator) {
  const Matrix &source = evaluator.get(op.getSource()),
               &result = evaluator.get(op);
  forEachRow(result.getShape(), [&](int64_t row) {
    if (int32_t index = getIndex(op, evaluator, row); index >= 0)
      for (int64_t column : llvm::seq(result.getColumns()))
        result.setCode(row, column, source.getCode(index, column));
  });
}

static void compute(GatherSumOp op, const Evaluator &evaluator) {
  const Matrix &source = evaluator.get(op.getSource()),
               &weights = evaluator.get(op.getWeights()),
               &result = evaluator.get(op);
  forEachRow(result.getShape(), [&](int64_t row) {
    for (int64_t j : llvm::seq(weights.getColumns())) {
      int32_t index = getIndex(op, evaluator, row, j);
      double weight = weights.getValue(row, j);
      for (int64_t c = 0; index >= 0 && c < result.getColumns(); ++c)
        result.setCode(
            row, c,
            kF32.round(result.getValue(row, c) +
                       kF32.nearest(weight * source.getValue(index, c))));
    }
  });
}

llvm::Error reference::evaluateRows(Operation *op, Evaluator &evaluator) {
  if (llvm::Error error = checkIndices(op, evaluator))
    return error;
  for (Value value : op->getResults()) {
    llvm::Expected<Matrix> result =
        Matrix::allocate(getElement(value), evaluator.getShape(value));
    if (!result)
      return fail("{0}: {1}", describe(op), toString(result.takeError()));
    evaluator.set(value, std::move(*result));
  }
  llvm::TypeSwitch<Operation *>(op)
      .Case<tensor::ConcatOp, HadamardOp, TopKOp, RouteOp, GatherOp,
            GatherSumOp>([&](auto typed) { compute(typed, evaluator); })
      .Default([&](Operation *) { reduce(op, evaluator); });
  return llvm::Error::success();
}
