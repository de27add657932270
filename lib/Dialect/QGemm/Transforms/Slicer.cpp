#include "Slicer.h"

#include "Decompose.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;

/// A number that `offset` is a multiple of. It is 0 if `offset` is.
static int64_t findDivisor(OpFoldResult offset) {
  if (std::optional<int64_t> constant = getConstantIntValue(offset))
    return *constant;
  auto value = cast<Value>(offset);
  if (auto apply = value.getDefiningOp<affine::AffineApplyOp>()) {
    SmallVector<AffineExpr> multiples;
    for (Value operand : apply.getOperands())
      multiples.push_back(
          getAffineDimExpr(multiples.size(), value.getContext()) *
          findDivisor(operand));
    AffineMap map = apply.getAffineMap();
    return map.getResult(0)
        .replaceDimsAndSymbols(ArrayRef(multiples).take_front(map.getNumDims()),
                               ArrayRef(multiples).drop_front(map.getNumDims()))
        .getLargestKnownDivisor();
  }
  auto loop =
      dyn_cast<LoopLikeOpInterface>(value.getParentRegion()->getParentOp());
  if (loop && loop.getLoopInductionVars() && loop.getLoopLowerBounds() &&
      loop.getLoopSteps())
    for (auto [counter, first, step] :
         llvm::zip(*loop.getLoopInductionVars(), *loop.getLoopLowerBounds(),
                   *loop.getLoopSteps()))
      if (counter == value)
        return std::gcd(findDivisor(first), findDivisor(step));
  return 1;
}

OpFoldResult Slicer::apply(AffineExpr expr, ArrayRef<OpFoldResult> operands) {
  return affine::makeComposedFoldedAffineApply(b, b.getLoc(), expr, operands);
}

Value Slicer::cut(Value matrix, Pair offsets, Pair sizes) {
  Pair strides = {b.getIndexAttr(1), b.getIndexAttr(1)};
  slices.push_back(
      b.make<tensor::ExtractSliceOp>(matrix, offsets, sizes, strides));
  return slices.back()->getResult(0);
}

Grid Slicer::cut(const Grid &grid, Point origin, Pair offsets, Pair sizes) {
  AffineExpr x = b.getAffineDimExpr(0);
  Point block;
  Pair first, counts;
  for (unsigned axis : {kRow, kColumn}) {
    int64_t old = grid.block.getSize(axis);
    block[axis] = old ? std::gcd(old, findDivisor(offsets[axis])) : 0;
    first[axis] = apply(old ? x.floorDiv(old) : x * 0, offsets[axis]);
    counts[axis] =
        old ? apply((x + origin[axis]).ceilDiv(block[axis]), sizes[axis])
            : b.getIndexAttr(1);
  }
  auto finer = b.getAttr<BlockAttr>(block[kRow], block[kColumn]);
  if (finer == grid.block)
    return {cut(grid.values, first, counts), finer, grid.encoding};

  auto toValue = [&](OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  };
  auto type = cast<RankedTensorType>(grid.values.getType())
                  .clone(decomposeMixedValues(llvm::to_vector(counts)).first);
  auto read = [&](decomposition::Indices at, ValueRange) -> Value {
    for (unsigned axis : {kRow, kColumn})
      if (block[axis] != 0)
        at[axis] =
            b.div(b.add(b.mul(at[axis], block[axis]), toValue(offsets[axis])),
                  grid.block.getSize(axis));
    return b.make<tensor::ExtractOp>(grid.values, at);
  };
  return {
      decomposition::generate(
          b, type, {toValue(counts[kRow]), toValue(counts[kColumn])}, {}, read),
      finer, grid.encoding};
}

Operand Slicer::cutGrids(Operand operand, Pair offsets, Pair sizes) {
  operand.updateGrids([&](StringRef, Grid &grid) {
    grid = cut(grid, operand.origin, offsets, sizes);
  });
  return operand;
}

Operand Slicer::cut(Operand operand, Pair offsets, Pair sizes) {
  operand.data = cut(operand.data, offsets, sizes);
  return cutGrids(std::move(operand), offsets, sizes);
}
