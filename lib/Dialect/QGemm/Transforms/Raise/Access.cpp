#include "Access.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

bool raising::isInLoopBody(Value value) {
  // A concatenation may be written as branches in the body.
  Operation *parent = value.getParentRegion()->getParentOp();
  while (isa<scf::IfOp>(parent) && !isa<TensorType>(value.getType()))
    parent = parent->getParentOp();
  return isa<linalg::LinalgOp>(parent);
}

Place raising::getOperand(const Place &result, unsigned number) {
  Value value = result.value.getDefiningOp()->getOperand(number);
  bool varies = isa<TensorType>(value.getType()) || isInLoopBody(value);
  return {value, varies ? result.access : Access()};
}

bool raising::isReshape(Operation *op) {
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
             op) &&
         isa<RankedTensorType>(op->getOperand(0).getType()) &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

std::optional<Access> raising::crossReshape(Operation *op, const Access &access,
                                            bool toResult) {
  ArrayRef<int64_t> from =
      cast<ShapedType>(op->getOperand(0).getType()).getShape();
  ArrayRef<int64_t> to =
      cast<ShapedType>(op->getResult(0).getType()).getShape();
  if (!toResult)
    std::swap(from, to);
  SmallVector<ReassociationIndices, 4> groups;
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    groups = collapse.getReassociationIndices();
  else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    groups = expand.getReassociationIndices();
  if (groups.empty())
    return reshape(access, from, to);

  Access crossed;
  bool joins = from.size() > to.size();
  for (auto [i, group] : llvm::enumerate(groups)) {
    std::pair<size_t, size_t> own = {i, 1}, other = {group[0], group.size()};
    if (joins)
      std::swap(own, other);
    std::optional<Access> part = reshape(
        ArrayRef(access).slice(own.first, own.second),
        from.slice(own.first, own.second), to.slice(other.first, other.second));
    if (!part)
      return std::nullopt;
    crossed.append(*part);
  }
  return crossed;
}

/// Whether `size` is that of `tensor` along `dim`.
static bool isSizeOf(OpFoldResult size, Value tensor, int64_t dim) {
  auto op = isa<Value>(size) ? cast<Value>(size).getDefiningOp<tensor::DimOp>()
                             : nullptr;
  return op && op.getSource() == tensor && op.getConstantIndex() == dim;
}

static std::optional<Place> undoSlice(tensor::ExtractSliceOp op,
                                      const Access &access) {
  Access source;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  const Index *next = access.begin();
  for (auto [dim, whole] : llvm::enumerate(op.getSourceType().getShape())) {
    Index &index = source.emplace_back(dropped[dim] ? Index() : *next++);
    int64_t offset = op.getStaticOffsets()[dim],
            size = op.getStaticSizes()[dim];
    if (offset < 0 || (op.getStaticStrides()[dim] != 1 && size != 1))
      return std::nullopt;
    if (offset == 0 && isSizeOf(op.getMixedSizes()[dim], op.getSource(), dim))
      continue;
    if (ShapedType::isDynamic(size) || ShapedType::isDynamic(whole))
      return std::nullopt;
    index.offset += offset;
    index.isPartial |= size != whole;
  }
  return Place{op.getSource(), source};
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
  if (Operation *op = place.value.getDefiningOp(); isReshape(op)) {
    std::optional<Access> access =
        crossReshape(op, place.access, /*toResult=*/false);
    return access ? Result({op->getOperand(0), *access}) : std::nullopt;
  }
  return llvm::TypeSwitch<Operation *, Result>(place.value.getDefiningOp())
      .Case([&](tensor::ExtractSliceOp op) {
        return undoSlice(op, place.access);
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
