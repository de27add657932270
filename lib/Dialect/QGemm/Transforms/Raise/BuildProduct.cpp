#include "BuildProduct.h"

#include "Matrices.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

static RankedTensorType getTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// Only whole bytes enter a grouped op.
static Value packStack(Emitter &b, Value stack) {
  RankedTensorType type = getTensorType(stack);
  if (getElementBits(type) >= 8)
    return stack;
  Value rows = toMatrix(b, stack, 2);
  int64_t bytes = type.getDimSize(2);
  if (ShapedType::isStatic(bytes))
    bytes = Packing().countBytes(bytes, getElementBits(type));
  Value packed = b.make<PackOp>(
      type.clone({getTensorType(rows).getDimSize(kRow), bytes}, b.getI8Type()),
      rows, LayoutAttr());
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), stack);
  sizes.back() = tensor::getMixedSize(b, b.getLoc(), packed, kColumn);
  return fromMatrix(b, packed,
                    type.clone({type.getDimSize(0), type.getDimSize(1), bytes},
                               b.getI8Type()),
                    2, sizes);
}

/// The inverse, for one matrix. `columns` is its dynamic size, if it has one.
static Value unpackEntry(Emitter &b, Value entry, RankedTensorType stack,
                         Value columns) {
  if (getElementBits(stack) >= 8)
    return entry;
  SmallVector<Value> sizes;
  if (getTensorType(entry).isDynamicDim(kRow))
    sizes.push_back(b.make<tensor::DimOp>(entry, kRow));
  if (columns)
    sizes.push_back(columns);
  return b.make<UnpackOp>(
      stack.clone({getTensorType(entry).getDimSize(kRow), stack.getDimSize(2)}),
      entry, sizes, LayoutAttr());
}

static Value buildGrouped(Emitter &b, Operand lhs, Operand rhs, Type element,
                          Value dest) {
  // The stacks, each with whether it has a row for each of the result's.
  SmallVector<std::pair<Value *, bool>> stacks = {{&lhs.data, true}};
  auto add = [&](Value &tensor, bool hasRows) {
    if (tensor && getTensorType(tensor).getRank() == 3)
      stacks.emplace_back(&tensor, hasRows);
  };
  add(dest, true);
  add(rhs.data, false);
  bool hasOneRow = getTensorType(lhs.data).getDimSize(1) == 1;
  for (Operand *side : {&lhs, &rhs}) {
    auto addGrid = [&](Grid &grid) {
      bool hasRows = side == &lhs && (hasOneRow || grid.block.getRows() == 1) &&
                     getTensorType(grid.values).getRank() == 3;
      if (hasRows)
        grid.block = b.getAttr<BlockAttr>(1, grid.block.getColumns());
      add(grid.values, hasRows);
    };
    if (side->zeros)
      addGrid(*side->zeros);
    llvm::for_each(side->scales, addGrid);
  }
  std::ranges::partition(stacks, [](auto stack) { return stack.second; });

  SmallVector<Value> rows, experts, columns;
  for (auto [stack, hasRows] : stacks) {
    (hasRows ? rows : experts).push_back(packStack(b, *stack));
    RankedTensorType type = getTensorType(*stack);
    columns.push_back(getElementBits(type) < 8 && type.isDynamicDim(2)
                          ? b.make<tensor::DimOp>(*stack, 2)
                          : Value());
  }
  ArrayRef<int64_t> shape = getTensorType(lhs.data).getShape();
  Value counts = b.createOrFold<tensor::SplatOp>(
      b.sext(b.createOrFold<tensor::DimOp>(lhs.data, 1), b.getI32Type()),
      shape.take_front());
  int64_t width = getTensorType(rhs.data).getShape().take_back(2).front();
  auto op = b.make<GroupedOp>(
      RankedTensorType::get({shape[0], shape[1], width}, element), TypeRange(),
      counts, rows, ValueRange(), experts, /*masked=*/true,
      /*leave_rest=*/true);

  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&op.getRegion());
  for (auto [stack, input, size] :
       llvm::zip_equal(stacks, op.getInputs(), columns)) {
    ArrayRef<int64_t> own = getTensorType(input).getShape();
    Value entry = body->addArgument(
        getTensorType(input).clone(
            {stack.second ? ShapedType::kDynamic : own[1], own[2]}),
        b.getLoc());
    *stack.first = unpackEntry(b, entry, getTensorType(*stack.first), size);
  }
  b.make<YieldOp>(buildMatmul(b, lhs, rhs, element, dest));
  return op.getResult(0);
}

Value raising::buildMatmul(Emitter &b, const Operand &lhs, const Operand &rhs,
                           Type element, Value dest) {
  if (getTensorType(lhs.data).getRank() == 3)
    return buildGrouped(b, lhs, rhs, element, dest);
  return b.make<MatmulOp>(
      lhs, rhs, dest ? dest : makeZeros(b, element, lhs.data, rhs.data));
}

static Operand sliceAlongK(Emitter &b, Operand side, int64_t first,
                           int64_t count) {
  RankedTensorType type = getTensorType(side.data);
  if (count == type.getShape().back())
    return side;
  SmallVector<OpFoldResult> offsets(type.getRank(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(type.getRank(), b.getIndexAttr(1));
  auto sizes = tensor::getMixedSizes(b, b.getLoc(), side.data);
  offsets.back() = b.getIndexAttr(first);
  sizes.back() = b.getIndexAttr(count);
  side.data =
      b.make<tensor::ExtractSliceOp>(side.data, offsets, sizes, strides);
  return side;
}

Value raising::buildIntegerMatmul(Emitter &b, const Operand &lhs,
                                  const Operand &rhs, int64_t run, Type element,
                                  Value dest) {
  int64_t depth = getTensorType(lhs.data).getShape().back(), first = 0;
  do {
    int64_t count = std::min(run, depth - first);
    Operand left = sliceAlongK(b, lhs, first, count);
    Operand right = sliceAlongK(b, rhs, first, count);
    Value sum = convertElements(b, buildMatmul(b, left, right, b.getF32Type()),
                                element);
    if (dest)
      dest = b.createOrFold<tensor::CastOp>(sum.getType(), dest);
    dest = dest ? b.make<linalg::AddOp>(ValueRange{dest, sum}, sum).getResult(0)
                : sum;
    first += count;
  } while (first < depth);
  return dest;
}
