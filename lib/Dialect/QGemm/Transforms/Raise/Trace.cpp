// Follows an element back to a stored integer, and records what is done to it.

#include "Expression.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// Of ops in an expression. A shared one counts once for each use.
static constexpr int kMaxSteps = 256;

static std::optional<ConstantData> readConstant(Value value) {
  Attribute attribute;
  return matchPattern(value, m_Constant(&attribute))
             ? ConstantData::read(attribute)
             : std::nullopt;
}

static ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// The loop whose index `value` is, and its range.
static std::optional<std::pair<Index, int64_t>> getLoop(Value value,
                                                        const Access &loops) {
  auto index = value.getDefiningOp<linalg::IndexOp>();
  if (!index)
    return std::nullopt;
  auto parent = index->getParentOfType<linalg::LinalgOp>();
  return std::pair(loops[index.getDim()],
                   parent.getStaticLoopRanges()[index.getDim()]);
}

namespace mlir::qgemm::raising {
/// Each `visit` gives the number of a node, or nothing.
class Tracer {
public:
  using Node = std::optional<size_t>;

  Node visit(Place place, int concatenations) {
    if (++steps > kMaxSteps || getScalarBits(place.value.getType()) == 0)
      return std::nullopt;
    // The earliest tensor is the one that needs no copy.
    std::optional<Place> stored;
    for (std::optional<Place> next = place; next; next = undoMove(place)) {
      place = *next;
      if (isa<RankedTensorType>(place.value.getType()))
        stored = place;
    }
    Operation *op = place.value.getDefiningOp();
    if (std::optional<ConstantData> data = readConstant(place.value))
      if (std::optional<uint64_t> element = readElement(place, *data))
        return add({place.value, element});
    if (isa_and_present<tensor::ConcatOp, tensor::InsertSliceOp, scf::IfOp>(
            op) &&
        concatenations > 0) {
      std::optional<Place> part = choosePart(place);
      return part ? visit(*part, concatenations - 1) : std::nullopt;
    }
    if (auto loop = getLoop(place.value, place.access)) {
      std::optional<int64_t> value =
          assignment.evaluate(loop->first, loop->second);
      return value ? add({place.value, *value}) : std::nullopt;
    }
    if (auto extract = dyn_cast_if_present<tensor::ExtractOp>(op);
        extract && isInLoopBody(place.value)) {
      if (std::optional<Place> element = findElement(extract, place.access))
        return visit(*element, concatenations);
      if (ScalarFunction lookUp = getLookUp(extract))
        return apply(place, lookUp, /*first=*/1, concatenations);
    }
    if (ScalarFunction function = op ? getScalarFunction(op) : nullptr)
      return apply(place, function, /*first=*/0, concatenations);
    return stored ? addSource(*stored) : std::nullopt;
  }

  Assignment &assignment;
  Expression expression;
  int steps = 0;

private:
  Node add(Expression::Node node) {
    expression.nodes.push_back(std::move(node));
    return expression.nodes.size() - 1;
  }

  Node addSource(const Place &place) {
    Place &source = expression.source;
    if (source.value &&
        (source.value != place.value || !isSame(source.access, place.access)))
      return std::nullopt;
    source = place;
    return add({place.value});
  }

  /// A constant is a table of shifts or masks if it is as small as one.
  std::optional<uint64_t> readElement(const Place &place,
                                      const ConstantData &data) {
    auto type = dyn_cast<RankedTensorType>(place.value.getType());
    SplatElementsAttr splat;
    if (!type || matchPattern(place.value, m_Constant(&splat)))
      return data[0];
    if (type.getNumElements() > (1 << Assignment::kMaxDigits))
      return std::nullopt;
    int64_t position = 0;
    for (auto [index, size] : llvm::zip_equal(place.access, type.getShape())) {
      std::optional<int64_t> value = assignment.evaluate(index, size);
      if (!value)
        return std::nullopt;
      position = position * size + *value;
    }
    return data[position];
  }

  /// `function` takes the op's operands from `first` on.
  Node apply(const Place &place, ScalarFunction function, unsigned first,
             int concatenations) {
    Operation *op = place.value.getDefiningOp();
    Expression::Node node{place.value};
    SmallVector<uint64_t, 3> constants;
    for (unsigned number : llvm::seq(first, op->getNumOperands())) {
      Node operand = visit(getOperand(place, number), concatenations);
      if (!operand)
        return std::nullopt;
      node.operands.push_back(*operand);
      if (std::optional<uint64_t> known = expression.nodes[*operand].constant)
        constants.push_back(*known);
      // The branch that is not taken may be poison.
      if (isa<arith::SelectOp>(op) && number == 0 && !constants.empty())
        return visit(getOperand(place, constants[0] ? 1 : 2), concatenations);
    }
    if (constants.size() < node.operands.size())
      node.function = std::move(function);
    else if (node.constant = function(constants); !node.constant)
      return std::nullopt;
    return add(std::move(node));
  }

  static ScalarFunction getLookUp(tensor::ExtractOp op) {
    std::optional<ConstantData> table = readConstant(op.getTensor());
    if (!table || op.getIndices().size() != 1 ||
        getShape(op.getTensor())[0] > (1 << Assignment::kMaxDigits))
      return nullptr;
    uint64_t size = getShape(op.getTensor())[0];
    return [=](ArrayRef<uint64_t> index) {
      return index[0] < size ? std::optional((*table)[index[0]]) : std::nullopt;
    };
  }

  /// The element that is read at the loops' indices, less any constants.
  std::optional<Place> findElement(tensor::ExtractOp op, const Access &loops) {
    Place element{op.getTensor()};
    for (auto [own, size] :
         llvm::zip_equal(op.getIndices(), getShape(op.getTensor()))) {
      Value position = own;
      int64_t start = 0;
      if (auto difference = position.getDefiningOp<arith::SubIOp>()) {
        position = difference.getLhs();
        start = getConstantIntValue(difference.getRhs()).value_or(-1);
      }
      auto loop = getLoop(position, loops);
      std::optional<Index> index =
          loop && start >= 0 ? enter(loop->first, loop->second, start, size)
                             : std::nullopt;
      if (!index)
        return std::nullopt;
      element.access.push_back(*index);
    }
    return element;
  }

  /// The index within the part of a dimension that has `size` elements from
  /// `start` on, if it lies there. Sets `isOutside` if it is known not to.
  std::optional<Index> enter(const Index &index, int64_t whole, int64_t start,
                             int64_t size, bool *isOutside = nullptr) {
    if (whole < 1 || size < 1 || start < 0)
      return std::nullopt;
    if (start == 0 && size == whole)
      return index;
    std::optional<Index> fixed = assignment.fixQuotient(
        index, whole, std::gcd(std::gcd(whole, start), size));
    if (!fixed)
      return std::nullopt;
    fixed->offset -= start;
    if (fixed->offset >= 0 && fixed->offset < size)
      return fixed;
    if (isOutside)
      *isOutside = true;
    return std::nullopt;
  }

  std::optional<Place> choosePart(tensor::ConcatOp op, Access access) {
    int64_t start = 0, dim = op.getDim();
    for (Value input : op.getInputs()) {
      bool isOutside = false;
      if (std::optional<Index> index =
              enter(access[dim], getShape(op)[dim], start, getShape(input)[dim],
                    &isOutside)) {
        access[dim] = *index;
        return Place{input, access};
      }
      if (!isOutside)
        break;
      start += getShape(input)[dim];
    }
    return std::nullopt;
  }

  std::optional<Place> choosePart(tensor::InsertSliceOp op,
                                  const Access &access) {
    Place part{op.getSource()};
    llvm::SmallBitVector dropped = op.getDroppedDims();
    for (auto [dim, own] : llvm::enumerate(access)) {
      int64_t whole = getShape(op)[dim], start = op.getStaticOffsets()[dim];
      int64_t stride = op.getStaticStrides()[dim];
      Index quotient = own;
      std::optional<Index> remainder = takeRemainder(quotient, stride);
      std::optional<int64_t> phase =
          remainder ? assignment.evaluate(*remainder, stride) : std::nullopt;
      if (!phase || start < 0 || whole % stride != 0)
        return std::nullopt;
      bool isOutside = *phase != start % stride;
      std::optional<Index> index =
          enter(quotient, whole / stride, start / stride,
                op.getStaticSizes()[dim], &isOutside);
      if (isOutside)
        return Place{op.getDest(), access};
      if (!index)
        return std::nullopt;
      if (!dropped[dim])
        part.access.push_back(*index);
    }
    return part;
  }

  /// A branch on whether a loop's index is below a constant.
  std::optional<Place> choosePart(scf::IfOp op, const Access &loops) {
    auto compare = op.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!compare || op.getNumResults() != 1 || !isInLoopBody(compare) ||
        !isInLoopBody(op.getResult(0)) ||
        compare.getPredicate() != arith::CmpIPredicate::ult)
      return std::nullopt;
    auto loop = getLoop(compare.getLhs(), loops);
    std::optional<int64_t> end = getConstantIntValue(compare.getRhs());
    bool isOutside = false;
    if (!loop || !end ||
        (!enter(loop->first, loop->second, 0, *end, &isOutside) && !isOutside))
      return std::nullopt;
    Value value = (isOutside ? op.elseYield() : op.thenYield()).getOperand(0);
    return Place{value, isInLoopBody(value) ? loops : Access()};
  }

  std::optional<Place> choosePart(const Place &place) {
    return llvm::TypeSwitch<Operation *, std::optional<Place>>(
               place.value.getDefiningOp())
        .Case<tensor::ConcatOp, tensor::InsertSliceOp, scf::IfOp>(
            [&](auto op) { return choosePart(op, place.access); });
  }
};
} // namespace mlir::qgemm::raising

std::optional<Expression> Expression::trace(const Place &place,
                                            Assignment &assignment,
                                            int concatenations) {
  Tracer tracer{assignment};
  Tracer::Node result = tracer.visit(place, concatenations);
  if (!result || !tracer.expression.source.value)
    return std::nullopt;
  tracer.expression.result = *result;
  return std::move(tracer.expression);
}
