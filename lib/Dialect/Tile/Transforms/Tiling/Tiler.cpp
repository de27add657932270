// Tiles of loads and of elementwise ops.

#include "Tiler.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

bool tile::isMultiple(Value size, int64_t extent) {
  std::optional<int64_t> known = getConstantIntValue(size);
  return known && *known % extent == 0;
}

Tiler::Tiler(Emitter &b, const Schedule &schedule)
    : b(b), numerics(b), schedule(schedule), first{b.index(0), 1, true, {}} {}

Value Tiler::tile(Value tensor, const Window &window) {
  if (!isa<TensorType>(tensor.getType()))
    return splat(tensor, window);
  for (auto &[earlier, value] : tiles[tensor])
    if (earlier == window)
      return value;
  Value value =
      llvm::TypeSwitch<Operation *, Value>(tensor.getDefiningOp())
          .Case([&](AsTensorOp) { return load(tensor, window); })
          .Case<tensor::SplatOp, tensor::CastOp>(
              [&](auto same) { return tile(same->getOperand(0), window); })
          .Case<QuantizeOp, DequantizeOp, FindScaleOp, ReduceBlocksOp,
                ScaledDotOp, linalg::LinalgOp, tensor::ExtractSliceOp,
                HadamardOp, TopKOp, GatherOp, GatherSumOp>(
              [&](auto op) { return tileOp(op, window); })
          .Default([&](Operation *op) {
            return compute(
                op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                  return tile(operand, window);
                }));
          });
  tiles[tensor].emplace_back(window, value);
  return value;
}

Value Tiler::splat(Value constant, const Window &window) {
  Attribute value;
  matchPattern(constant, m_Constant(&value));
  auto type = VectorType::get(getExtents(window), constant.getType());
  return b.make<arith::ConstantOp>(DenseElementsAttr::get(type, value));
}

LoadOp Tiler::load(Value tensor, const Window &window) {
  return loadView(getViewOf(tensor), window);
}

LoadOp Tiler::loadView(ViewOp view, const Window &window) {
  const auto &[rows, columns] = window;
  auto op = b.make<LoadOp>(ViewPosition{view,
                                        {rows.position, columns.position},
                                        {rows.inBounds, columns.inBounds}},
                           getExtents(window));
  if (rows.map.origin != 0 || columns.map.origin != 0)
    op.setOrigin(ArrayRef<int64_t>{rows.map.origin, columns.map.origin});
  if (rows.map.step != 1 || columns.map.step != 1)
    op.setStep(ArrayRef<int64_t>{rows.map.step, columns.map.step});
  return op;
}

/// The scales or zero points for `window`, with an extent of 1 where they
/// agree.
Value Tiler::loadGrid(const Grid &grid, Point origin, Window window) {
  for (unsigned axis : {kRow, kColumn}) {
    Range &range = window[axis];
    range.map.origin += origin[axis];
    // Less than a step's worth of origin moves no element into another block.
    origin[axis] = range.map.origin - range.map.origin % range.map.step;
    if (grid.block.isWhole(axis))
      range = first;
    else if (staysInBlock(grid.block, origin, axis,
                          range.extent * range.map.step))
      range.extent = 1;
  }
  LoadOp entries = load(grid.values, window);
  entries.setBlockAttr(grid.block);
  return entries;
}

Operand Tiler::loadGrids(Operand operand, const Window &window) {
  operand.updateGrids([&](StringRef keyword, Grid &grid) {
    // High bits are read as the data is.
    if (keyword == "high")
      grid.values = load(grid.values, window);
    else if (grid.values.getDefiningOp<FindScaleOp>())
      grid.values = tile(grid.values, window);
    else
      grid.values = loadGrid(grid, operand.origin, window);
  });
  return operand;
}

Value Tiler::tileOp(QuantizeOp op, const Window &window) {
  Value input = tile(op.getInput(), window);
  Operand operand = loadGrids(op.getQuantized(), window);
  return numerics.quantize(op, input,
                           getScaling(b, operand, getExtents(window)));
}

Value Tiler::tileOp(DequantizeOp op, const Window &window) {
  Value codes = tile(op.getData(), window);
  Operand operand = loadGrids(op.getQuantized(), window);
  return numerics.fromF32(
      numerics.dequantize(codes, getScaling(b, operand, getExtents(window))),
      op.getType().getElementType());
}

/// Magnitudes order like their bits, with NaN above all, so a maximum keeps it.
Value Tiler::getMagnitudeBits(Value value) {
  return b.bitAnd(b.bitcast(numerics.toF32(value), b.getI32Type()), INT32_MAX);
}

Value Tiler::tileOp(FindScaleOp op, const Window &window) {
  bool isWhole = op.getBlock().isWhole(kColumn);
  if (isWhole && window != getWholeRows(op.getInput(), window))
    return tile(op, getWholeRows(op.getInput(), window));
  Value bits = getMagnitudeBits(tile(op.getInput(), window));
  const Range &columns = window[kColumn];
  Point shape = {window[kRow].extent,
                 isWhole ? 1
                         : llvm::divideCeilSigned(columns.extent,
                                                  op.getBlock().getColumns())};
  if (!isMap(op)) {
    // Past the edge a load gives zeros, but an epilogue makes what it likes of
    // them.
    if (!columns.inBounds && !op.getInput().getDefiningOp<AsTensorOp>())
      bits = b.make<MaskOp>(
          bits, b.sub(getSizes(b, op.getInput())[kColumn], columns.position));
    bits = b.make<ReduceOp>(VectorType::get(shape, b.getI32Type()), bits, true);
  }
  Value global;
  if (op.getGlobal())
    global = stretch(b, load(op.getGlobal(), {first, first}), shape);
  return numerics.findScale(op, b.bitcast(bits, b.getF32Type()), global);
}

Value Tiler::tileOp(tensor::ExtractSliceOp op, const Window &window) {
  Window source = window;
  source[kColumn].map =
      window[kColumn].map.within(getColumnSlice(op).value_or(IndexMap()));
  return tile(op.getSource(), source);
}

/// An arith or math op on tiles. It computes in f32, and rounds to its type.
Value Tiler::compute(Operation *op, SmallVector<Value> operands) {
  for (Value &operand : operands)
    if (isa<FloatType>(getElementTypeOrSelf(operand)))
      operand = numerics.toF32(operand);
  Type element = getElementTypeOrSelf(op->getResult(0));
  Value result = operands.back();
  if (!isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    // Only the flag that the dialect gives a meaning to reaches LLVM.
    if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(copy)) {
      arith::FastMathFlags kept = isa<arith::DivFOp>(op)
                                      ? arith::FastMathFlags::afn
                                      : arith::FastMathFlags::none;
      copy->setAttr(flagged.getFastMathAttrName(),
                    b.getAttr<arith::FastMathFlagsAttr>(
                        flagged.getFastMathFlagsAttr().getValue() & kept));
    }
    result = copy->getResult(0);
    result.setType(withElement(operands.back(),
                               element.isInteger() ? element : b.getF32Type()));
  }
  return element.isInteger() ? result : numerics.fromF32(result, element);
}

Value Tiler::tileOp(linalg::LinalgOp op, const Window &window) {
  if (reduces(op))
    return tileReduction(op, window);
  IRMapping values;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    BlockArgument argument = op.getMatchingBlockArgument(operand);
    if (argument.use_empty())
      continue;
    auto [forRows, forColumns] = getFollowedAxes(*operand);
    Value value =
        tile(operand->get(), {forRows ? window[*forRows] : first,
                              forColumns ? window[*forColumns] : first});
    // Widening comes first, so that it is done once for each distinct element.
    if (getShape(value) != getExtents(window) &&
        !getElementTypeOrSelf(value).isInteger())
      value = numerics.toF32(value);
    if (forColumns == kRow || forRows == kColumn)
      value = b.make<vector::TransposeOp>(value, ArrayRef<int64_t>{1, 0});
    values.map(argument, stretch(b, value, getExtents(window)));
  }
  auto get = [&](Value scalar) {
    return values.contains(scalar) ? values.lookup(scalar)
                                   : splat(scalar, window);
  };
  for (Operation &inner : op.getBlock()->without_terminator())
    if (!isa<arith::ConstantOp>(inner))
      values.map(
          inner.getResult(0),
          compute(&inner, llvm::map_to_vector(inner.getOperands(), get)));
  Value result = get(op.getBlock()->getTerminator()->getOperand(0));
  Type element = getElementTypeOrSelf(op->getResult(0));
  return getElementTypeOrSelf(result) == element
             ? result
             : numerics.fromF32(result, element);
}
