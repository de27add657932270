#include "Access.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

bool raising::isInLoopBody(Value value) {
  return isa<linalg::LinalgOp>(value.getParentRegion()->getParentOp());
}

std::optional<Index> raising::takeRemainder(Index &index, int64_t size) {
  if (size < 1 || size > INT32_MAX)
    return std::nullopt;
  Index remainder;
  while (size > 1 && !index.empty()) {
    Digit &last = index.back();
    if (!last.isLeading() && size % last.radix == 0) {
      size /= last.radix;
      remainder.insert(remainder.begin(), index.pop_back_val());
      continue;
    }
    if (last.radix % size != 0 || last.step > INT32_MAX)
      return std::nullopt;
    remainder.insert(remainder.begin(), {last.axis, last.step, size});
    last.step *= size;
    last.radix /= size;
    break;
  }
  return remainder;
}

static std::optional<Index> evaluate(AffineExpr expr, const Access &loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return loops[loop.getPosition()];
  if (expr == 0)
    return Index();
  bool isMod = expr.getKind() == AffineExprKind::Mod;
  if (!isMod && expr.getKind() != AffineExprKind::FloorDiv)
    return std::nullopt;
  auto division = cast<AffineBinaryOpExpr>(expr);
  auto divisor = dyn_cast<AffineConstantExpr>(division.getRHS());
  std::optional<Index> index = evaluate(division.getLHS(), loops), remainder;
  if (index && divisor)
    remainder = takeRemainder(*index, divisor.getValue());
  return isMod || !remainder ? remainder : index;
}

std::optional<Access> raising::applyMap(AffineMap map, const Access &loops) {
  Access access;
  for (AffineExpr expr : map.getResults()) {
    std::optional<Index> index = evaluate(expr, loops);
    if (!index)
      return std::nullopt;
    access.push_back(std::move(*index));
  }
  return access;
}

static std::optional<Place> undoCollapse(tensor::CollapseShapeOp op,
                                         const Access &access) {
  ArrayRef<int64_t> shape = op.getSrcType().getShape();
  Access source(shape.size());
  for (auto [group, whole] : llvm::zip(op.getReassociationIndices(), access)) {
    const auto *first =
        std::find_if(group.begin(), std::prev(group.end()),
                     [&](int64_t dim) { return shape[dim] != 1; });
    source[*first] = whole;
    for (int64_t dim = group.back(); dim > *first; --dim) {
      std::optional<Index> index = takeRemainder(source[*first], shape[dim]);
      if (!index)
        return std::nullopt;
      source[dim] = std::move(*index);
    }
  }
  return Place{op.getSrc(), source};
}

/// Appends the index of a dimension of `size` as the faster digits of `whole`.
static LogicalResult append(Index &whole, Index index, int64_t size) {
  if (size == 1)
    return success();
  if (index.empty())
    return failure();
  if (!whole.empty()) {
    int64_t below = 1;
    for (Digit digit : llvm::drop_begin(index))
      below *= digit.radix;
    Digit &top = index.front();
    if (size < below || size % below != 0 ||
        (!top.isLeading() && top.radix != size / below))
      return failure();
    top.radix = size / below;
  }
  whole.append(index);
  return success();
}

static std::optional<Place> undoExpand(tensor::ExpandShapeOp op,
                                       const Access &access) {
  Access source;
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    Index &whole = source.emplace_back();
    for (int64_t dim : group)
      if (failed(append(whole, access[dim], op.getType().getDimSize(dim))))
        return std::nullopt;
  }
  return Place{op.getSrc(), source};
}

static std::optional<Place> enterBody(linalg::LinalgOp op, const Place &place) {
  auto result = cast<OpResult>(place.value);
  AffineMap map = op.getIndexingMapMatchingResult(result);
  if (op.getNumReductionLoops() != 0 || !map.isPermutation())
    return std::nullopt;
  return Place{
      op.getBlock()->getTerminator()->getOperand(result.getResultNumber()),
      *applyMap(inversePermutation(map), place.access)};
}

static std::optional<Place> leaveBody(BlockArgument argument,
                                      const Access &loops) {
  auto op = cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
  OpOperand *input = op.getOpOperandsMatchingBBargs()[argument.getArgNumber()];
  std::optional<Access> access =
      applyMap(op.getMatchingIndexingMap(input), loops);
  if (!access || isa<BaseMemRefType>(input->get().getType()))
    return std::nullopt;
  return Place{input->get(), *access};
}

static std::optional<Place> undo(const Place &place) {
  using Result = std::optional<Place>;
  if (auto argument = dyn_cast<BlockArgument>(place.value))
    return isInLoopBody(argument) ? leaveBody(argument, place.access)
                                  : std::nullopt;
  return llvm::TypeSwitch<Operation *, Result>(place.value.getDefiningOp())
      .Case([&](tensor::CollapseShapeOp op) {
        return undoCollapse(op, place.access);
      })
      .Case([&](tensor::ExpandShapeOp op) {
        return undoExpand(op, place.access);
      })
      .Case([&](linalg::LinalgOp op) { return enterBody(op, place); })
      .Case<tensor::CastOp, tensor::SplatOp>(
          [&](Operation *op) { return Place{op->getOperand(0), place.access}; })
      .Case([&](tensor::ExtractOp op) -> Result {
        RankedTensorType type = op.getTensor().getType();
        if (!type.hasStaticShape() || type.getNumElements() != 1)
          return std::nullopt;
        return Place{op.getTensor(), Access(type.getRank())};
      })
      .Default(std::nullopt);
}

std::optional<Place> raising::undoMove(const Place &place) {
  std::optional<Place> source = undo(place);
  if (!source)
    return source;
  Type type = source->value.getType();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor ? tensor.getEncoding() != nullptr : !type.isSignlessIntOrFloat())
    return std::nullopt;
  if (!tensor && !isInLoopBody(source->value))
    source->access.clear();
  return source;
}
