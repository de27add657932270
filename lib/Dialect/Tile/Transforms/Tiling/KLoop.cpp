// Tiles of matmuls and reductions. The one K loop of every target is made here.

#include "Tiler.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Schedule/SubBlocks.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

/// `step` gets the columns, how many of them count (null if `isEven` says that
/// all always do), and the carried tiles.
SmallVector<Value> Tiler::buildKLoop(Value start, Value end, bool isEven,
                                     bool inBounds, ValueRange initial,
                                     LoopBody step) {
  return b.loop(
      start, end, schedule.getStep(), initial,
      [&](Value k, ValueRange carried) {
        Value valid =
            isEven ? Value() : b.min(b.sub(end, k), schedule.getStep());
        return step({k, schedule.getStep(), inBounds, {}}, valid, carried);
      });
}

Operand Tiler::loadOperand(const Operand &operand, const Window &window) {
  Value data = operand.data.getDefiningOp<AsTensorOp>()
                   ? load(operand.data, window)
                   : tile(operand.data, window);
  Operand loaded = loadGrids(operand, window);
  loaded.data = data;
  return loaded;
}

/// Gives a computed lhs's loads of one row or one column the blocks of scales
/// that would be read alike, so that they are copied as those are.
static void markBroadcasts(Block &step) {
  for (auto load : step.getOps<LoadOp>()) {
    auto [rows, columns] = getShape(load);
    if (rows == 1 || columns == 1)
      load.setBlockAttr(
          BlockAttr::get(load.getContext(), rows > 1, columns > 1));
  }
}

static void markAsWeights(const Operand &tiles) {
  tiles.data.getDefiningOp<LoadOp>().setWeights(true);
  for (Value tile : tiles.getGrids())
    tile.getDefiningOp<LoadOp>().setWeights(true);
}

void Tiler::emitMatmulLoop(ArrayRef<Branch> branches, const Window &window) {
  auto getWindow = [&](const Branch &branch) {
    Window own = window;
    own[kColumn].map = branch.columns;
    return own;
  };
  auto leader = cast<ScaledDotOp>(branches.front().product);
  bool isComputed = !leader.getLhs().getDefiningOp<AsTensorOp>();
  Value depth =
      getViewOf(isComputed ? leader.getRhs() : leader.getLhs()).getColumns();
  bool isEven = isMultiple(depth, schedule.tileK);
  Value zero = b.constant(VectorType::get(schedule.tile, b.getF32Type()), 0);
  SmallVector<Value> results = buildKLoop(
      b.index(0), depth, isEven, isEven,
      SmallVector<Value>(branches.size(), zero),
      [&](Range columns, Value valid, ValueRange carried) {
        Operand lhs =
            loadOperand(leader.getProduct().lhs, {window[kRow], columns});
        if (isComputed)
          markBroadcasts(*b.getBlock());
        Value rowSums;
        if (leader.getSums())
          rowSums = loadGrid(
              {leader.getSums(),
               b.getAttr<BlockAttr>(1, getRowSumLength(leader.getProduct()))},
              {0, 0}, {window[kRow], columns});
        SmallVector<Value> next;
        for (auto [branch, sum] : llvm::zip(branches, carried)) {
          auto op = cast<ScaledDotOp>(branch.product);
          Operand rhs = loadOperand(op.getProduct().rhs,
                                    {getWindow(branch)[kColumn], columns});
          markAsWeights(rhs);
          next.push_back(b.make<ScaledDotOp>(Product{lhs, rhs}, rowSums, valid,
                                             sum, op.getInstructionAttr()));
        }
        return next;
      });
  for (auto [branch, sum] : llvm::zip(branches, results))
    accumulators[branch.product->getResult(0)].emplace_back(getWindow(branch),
                                                            sum);
}

Value Tiler::tileOp(ScaledDotOp op, const Window &window) {
  Value sum = llvm::find_if(accumulators[op], [&](const auto &entry) {
                return entry.first == window;
              })->second;
  // Adding zero changes only the sign of a zero, which integer products
  // specify.
  Value dest = numerics.toF32(tile(op.getDest(), window));
  if (op.getProduct().isInteger() || !matchPattern(dest, m_AnyZeroFloat()))
    sum = b.add(dest, sum);
  return numerics.fromF32(sum, getElementTypeOrSelf(op.getType()));
}

Value Tiler::accumulate(Statistic statistic, Value total, Value values) {
  if (statistic == Statistic::AbsMax)
    return b.max(total, getMagnitudeBits(values));
  if (statistic == Statistic::Max)
    return b.max(total, values);
  if (statistic == Statistic::Sum)
    return b.add(total, total.getType() == values.getType()
                            ? values
                            : b.sext(values, b.getI32Type()));
  if (!getElementTypeOrSelf(values).isF64())
    values = b.make<arith::ExtFOp>(
        total.getType(), b.bitcast(getMagnitudeBits(values), b.getF32Type()));
  return b.add(total, values);
}

/// For a tile of several blocks in each row, which has no K loop.
Value Tiler::reduceShortBlocks(ReduceBlocksOp op, const Window &window) {
  auto length = static_cast<int64_t>(op.getLength());
  Value size = getViewOf(op.getInput()).getColumns();
  // A row that is shorter than a block has no other.
  if (int64_t known = getConstantIntValue(size).value_or(0))
    length = std::min<int64_t>(length, llvm::PowerOf2Ceil(known));
  const Range &blocks = window[kColumn];
  int64_t extent = blocks.extent * length;
  Value start = b.mul(blocks.position, length);
  Value values =
      load(op.getInput(),
           {window[kRow], Range{start, extent, isMultiple(size, extent), {}}});
  auto reduce = [&](Value terms, bool takesLargest) -> Value {
    return b.make<ReduceOp>(
        VectorType::get(getExtents(window), getElementTypeOrSelf(terms)), terms,
        takesLargest);
  };
  Type wanted = op.getType().getElementType();
  if (op.getStatistic() == Statistic::AbsMax)
    return b.bitcast(reduce(getMagnitudeBits(values), true), wanted);
  Value total = reduce(b.sext(values, b.getI32Type()), false);
  return wanted.isF32()
             ? b.make<arith::SIToFPOp>(withElement(total, wanted), total)
             : total;
}

Value Tiler::tileOp(ReduceBlocksOp op, const Window &window) {
  if (window[kColumn].extent > 1)
    return reduceShortBlocks(op, window);
  auto length = static_cast<int64_t>(op.getLength());
  Value size = getViewOf(op.getInput()).getColumns();
  Value start = b.mul(window[kColumn].position, length);
  Value end = length ? b.min(b.add(start, length), size) : size;
  // Past a row's end a load gives zeros, which only a maximum would notice.
  bool isEven =
      length % schedule.tileK == 0 && op.getStatistic() != Statistic::Max;
  bool isMean = op.getStatistic() == Statistic::AbsMean;
  bool isMax = op.getStatistic() == Statistic::Max;
  bool sumsFloats = op.getStatistic() == Statistic::Sum &&
                    getElementTypeOrSelf(op.getInput()).isF32();
  Type element = isMean       ? Type(b.getF64Type())
                 : sumsFloats ? Type(b.getF32Type())
                              : b.getI32Type();
  Value initial = b.constant(
      VectorType::get({window[kRow].extent, schedule.tileK}, element), 0);
  if (isMax)
    initial =
        toOrdered(b.constant(withElement(initial, b.getF32Type()), -HUGE_VAL));
  int64_t rows = window[kRow].extent;

  Value totals = buildKLoop(
      start, end, isEven, isEven && isMultiple(size, schedule.tileK), initial,
      [&](Range columns, Value valid,
          ValueRange carried) -> SmallVector<Value> {
        Value values = load(op.getInput(), {window[kRow], columns});
        if (isMax)
          values = b.bitXor(toOrdered(values), INT32_MIN);
        if (valid)
          values = b.make<MaskOp>(values, valid);
        if (isMax)
          values = b.bitXor(values, INT32_MIN);
        return {accumulate(op.getStatistic(), carried.front(), values)};
      })[0];
  auto type = VectorType::get({rows, 1}, element);
  Value total = b.make<ReduceOp>(
      type, totals, isMax || op.getStatistic() == Statistic::AbsMax);
  if (isMax)
    return fromOrdered(total);
  Type wanted = op.getType().getElementType();
  if (op.getStatistic() == Statistic::Sum && wanted.isF32() && !sumsFloats)
    return b.make<arith::SIToFPOp>(type.clone(wanted), total);
  if (!isMean)
    return b.bitcast(total, wanted);
  Value count = b.zext(b.max(b.sub(end, start), 1), b.getI32Type());
  count = b.make<arith::SIToFPOp>(element, count);
  Value mean = b.div(total, b.make<vector::BroadcastOp>(type, count));
  if (wanted == element)
    return mean;
  return b.make<arith::TruncFOp>(type.clone(wanted), mean);
}
