#include "Evaluator.h"

#include "Claims.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Support/Scalars.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;

/// Of a tensor, and of an op's iterations. More is left to compiled code.
static constexpr int64_t kMaxElements = int64_t{1} << 28;

static ArrayRef<int64_t> getShape(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

static bool isSmallEnough(ArrayRef<int64_t> shape) {
  int64_t count = 1;
  return llvm::all_of(shape, [&](int64_t size) {
    return size > 0 && size <= kMaxElements && (count *= size) <= kMaxElements;
  });
}

namespace {
/// A dense tensor, or a scalar.
struct Array {
  int64_t size() const { return std::ssize(bytes) / width; }
  uint64_t get(int64_t index) const {
    if (width == 1)
      return static_cast<uint8_t>(bytes[index]);
    uint64_t code = 0;
    std::memcpy(&code, &bytes[index * width], width);
    return code;
  }
  void set(int64_t index, uint64_t code) {
    if (width == 1)
      bytes[index] = static_cast<char>(code);
    else
      std::memcpy(&bytes[index * width], &code, width);
  }

  unsigned width;
  std::vector<char> bytes;
};

/// A linear function from the indices of loops to an element's number.
struct Walk {
  int64_t position = 0;
  SmallVector<int64_t> strides;
};
} // namespace

/// Calls `visit` at each point of `ranges`, with `walks` there, until it fails.
template <typename Visit>
static bool forEachPoint(ArrayRef<int64_t> ranges, MutableArrayRef<Walk> walks,
                         Visit visit) {
  SmallVector<int64_t> point(ranges.size());
  while (visit()) {
    int64_t loop = std::ssize(ranges) - 1;
    for (; loop >= 0 && ++point[loop] == ranges[loop]; --loop) {
      point[loop] = 0;
      for (Walk &walk : walks)
        walk.position -= walk.strides[loop] * (ranges[loop] - 1);
    }
    if (loop < 0)
      return true;
    for (Walk &walk : walks)
      walk.position += walk.strides[loop];
  }
  return false;
}

/// Calls `visit` with each element's number, and the bit where storage has it.
template <typename Visit>
static void forEachSlot(const Layout &layout, Value matrix, int64_t rowBytes,
                        Visit visit) {
  Point shape = {getShape(matrix)[kRow], getShape(matrix)[kColumn]};
  unsigned bits = getScalarBits(matrix.getType());
  SmallVector<Point> columns;
  for (int64_t column : llvm::seq(shape[kColumn]))
    columns.push_back(layout.locate({0, column}, shape));
  int64_t number = 0;
  for (int64_t row : llvm::seq(shape[kRow])) {
    Point start = layout.locate({row, 0}, shape);
    for (Point column : columns) {
      int64_t slot = start[kColumn] + column[kColumn];
      visit(number++, (start[kRow] + column[kRow]) * rowBytes * 8 +
                          (layout.packing.isDense()
                               ? slot * bits
                               : layout.packing.bitOffset(slot, bits)));
    }
  }
}

namespace {
class Evaluator {
public:
  bool run(Operation *op) {
    if (op->getNumResults() != 1)
      return false;
    Value value = op->getResult(0);
    unsigned bits = getScalarBits(value.getType());
    if (bits == 0 ||
        !isa<RankedTensorType, IntegerType, IndexType, FloatType>(
            value.getType()) ||
        !isSmallEnough(getShape(value)) ||
        !llvm::all_of(host::getInputs(op),
                      [&](Value v) { return arrays.contains(v); }))
      return false;
    Array result{getScalarBytes(bits)};
    result.bytes.resize(ShapedType::getNumElements(getShape(value)) *
                        result.width);
    if (!compute(op, result))
      return false;
    arrays.try_emplace(value, std::move(result));
    return true;
  }

  DenseMap<Value, Array> arrays;

private:
  bool compute(Operation *op, Array &result) {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case<arith::ConstantOp, linalg::LinalgOp, tensor::ExtractSliceOp,
              PackOp, UnpackOp>([&](auto typed) { return fill(typed, result); })
        .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
              tensor::ReshapeOp>([&](Operation *) {
          const Array &source = arrays.at(op->getOperand(0));
          return std::exchange(result, source).size() == source.size();
        })
        .Case([](tensor::EmptyOp) { return true; })
        .Default([&](Operation *) { return fillElementwise(op, result); });
  }

  bool fill(arith::ConstantOp op, Array &result) {
    std::optional<ConstantData> data = ConstantData::read(op.getValue());
    if (data)
      result.bytes = data->getBytes(result.size());
    return data.has_value();
  }

  bool fillElementwise(Operation *op, Array &result) {
    ScalarFunction function = getScalarFunction(op);
    if (isa<tensor::SplatOp>(op))
      function = [](ArrayRef<uint64_t> operands) { return operands[0]; };
    if (!function)
      return false;
    for (int64_t i : llvm::seq(result.size())) {
      SmallVector<uint64_t, 3> operands;
      for (Value operand : op->getOperands())
        operands.push_back(
            arrays.at(operand).get(getShape(operand).empty() ? 0 : i));
      std::optional<uint64_t> code = function(operands);
      if (!code)
        return false;
      result.set(i, *code);
    }
    return true;
  }

  bool fill(tensor::ExtractSliceOp op, Array &result) {
    if (op->getNumOperands() != 1)
      return false;
    Walk walk{0, computeStrides(getShape(op.getSource()))};
    for (auto [stride, offset, step] : llvm::zip_equal(
             walk.strides, op.getStaticOffsets(), op.getStaticStrides())) {
      walk.position += offset * stride;
      stride *= step;
    }
    const Array &source = arrays.at(op.getSource());
    int64_t next = 0;
    return forEachPoint(op.getStaticSizes(), walk, [&] {
      result.set(next++, source.get(walk.position));
      return true;
    });
  }

  bool fill(UnpackOp op, Array &result) {
    const Array &storage = arrays.at(op.getStorage());
    const auto *bytes = reinterpret_cast<const uint8_t *>(storage.bytes.data());
    unsigned bits = getScalarBits(op.getType());
    forEachSlot(op.getStorageLayout(), op,
                getShape(op.getStorage())[kColumn] * storage.width,
                [&](int64_t number, int64_t bit) {
                  if (bits >= 8)
                    return result.set(number, storage.get(bit / bits));
                  unsigned window = bytes[bit / 8] | bytes[(bit + bits - 1) / 8]
                                                         << 8;
                  result.set(number, (window >> bit % 8) & ((1U << bits) - 1));
                });
    return true;
  }

  bool fill(PackOp op, Array &result) {
    const Array &matrix = arrays.at(op.getInput());
    auto *bytes = reinterpret_cast<uint8_t *>(result.bytes.data());
    unsigned bits = getScalarBits(op.getInput().getType());
    forEachSlot(op.getStorageLayout(), op.getInput(),
                getShape(op)[kColumn] * result.width,
                [&](int64_t number, int64_t bit) {
                  if (bits >= 8)
                    return result.set(bit / bits, matrix.get(number));
                  uint64_t window = matrix.get(number) << bit % 8;
                  bytes[bit / 8] |= window;
                  bytes[(bit + bits - 1) / 8] |= window >> 8;
                });
    return true;
  }

  bool fill(linalg::LinalgOp op, Array &result) {
    SmallVector<int64_t> ranges = op.getStaticLoopRanges();
    if (!isSmallEnough(ranges))
      return false;
    for (auto constant : op.getBlock()->getOps<arith::ConstantOp>())
      if (!run(constant))
        return false;
    // The body's values are in `registers`. The first come from the walks.
    SmallVector<uint64_t> registers;
    DenseMap<Value, size_t> numbers;
    auto define = [&](Value value, uint64_t code = 0) {
      registers.push_back(code);
      return numbers[value] = registers.size() - 1;
    };
    SmallVector<Walk> walks;
    SmallVector<const Array *> sources;
    result = arrays.at(op.getDpsInits().front());
    for (OpOperand &operand : op->getOpOperands()) {
      AffineMap map = op.getMatchingIndexingMap(&operand);
      if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
        return false;
      Walk &walk = walks.emplace_back(0, SmallVector<int64_t>(ranges.size()));
      for (auto [index, stride] : llvm::zip_equal(
               map.getResults(), computeStrides(getShape(operand.get()))))
        if (auto loop = dyn_cast<AffineDimExpr>(index))
          walk.strides[loop.getPosition()] = stride;
      sources.push_back(op.isDpsInit(&operand) ? &result
                                               : &arrays.at(operand.get()));
      define(op.getMatchingBlockArgument(&operand));
    }
    for (auto index : op.getBlock()->getOps<linalg::IndexOp>()) {
      walks.emplace_back(0, SmallVector<int64_t>(ranges.size()))
          .strides[index.getDim()] = 1;
      define(index);
    }

    struct Step {
      ScalarFunction function;
      SmallVector<size_t, 3> operands;
      size_t result;
    };
    SmallVector<Step, 0> steps;
    for (Operation &inner : *op.getBlock()) {
      if (isa<linalg::IndexOp, arith::ConstantOp>(inner))
        continue;
      Step step{getScalarFunction(&inner)};
      if (!step.function && !isa<linalg::YieldOp>(inner))
        return false;
      for (Value operand : inner.getOperands())
        step.operands.push_back(
            numbers.contains(operand)
                ? numbers[operand]
                : define(operand, arrays.at(operand).get(0)));
      step.result =
          step.function ? define(inner.getResult(0)) : step.operands[0];
      steps.push_back(std::move(step));
    }
    size_t yielded = steps.pop_back_val().result;
    return forEachPoint(ranges, walks, [&] {
      for (size_t i : llvm::seq(walks.size()))
        registers[i] = i < sources.size() ? sources[i]->get(walks[i].position)
                                          : walks[i].position;
      for (const Step &step : steps) {
        std::array<uint64_t, 3> operands = {};
        for (size_t i : llvm::seq(step.operands.size()))
          operands[i] = registers[step.operands[i]];
        std::optional<uint64_t> code = step.function(operands);
        if (!code)
          return false;
        registers[step.result] = *code;
      }
      result.set(walks[sources.size() - 1].position, registers[yielded]);
      return true;
    });
  }
};
} // namespace

DenseElementsAttr host::evaluate(ArrayRef<Operation *> ops, Value result) {
  Evaluator evaluator;
  if (!llvm::all_of(ops, [&](Operation *op) { return evaluator.run(op); }))
    return nullptr;
  return makeConstant(cast<ShapedType>(result.getType()),
                      evaluator.arrays.at(result).bytes);
}
