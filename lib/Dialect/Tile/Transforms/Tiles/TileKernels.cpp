// Rewrites each kernel as a loop over the tiles of its result. A product or a
// reduction gets its K loop here, for every target.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_TILEKERNELS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// A rectangle of some tensor, which starts at a multiple of its shape.
struct Window {
  Position position;
  Point shape;
  std::array<bool, 2> inBounds;
};

bool isMultiple(Value size, int64_t extent) {
  std::optional<int64_t> known = getConstantIntValue(size);
  return known && *known % extent == 0;
}

class Tiler {
public:
  Tiler(Emitter &b, const Schedule &schedule)
      : b(b), numerics(b), schedule(schedule) {}

  /// The values of `tensor` in `window`.
  Value tile(Value tensor, const Window &window) {
    return llvm::TypeSwitch<Operation *, Value>(tensor.getDefiningOp())
        .Case([&](AsTensorOp) { return load(tensor, window); })
        .Case([&](tensor::SplatOp splat) {
          Attribute value;
          matchPattern(splat.getInput(), m_Constant(&value));
          auto type = VectorType::get(window.shape, splat.getInput().getType());
          return b.make<arith::ConstantOp>(DenseElementsAttr::get(type, value));
        })
        .Case<QuantizeOp, DequantizeOp, FindScaleOp, ReduceRunsOp, ScaledDotOp>(
            [&](auto op) { return tileOp(op, window); });
  }

private:
  LoadOp load(Value tensor, const Window &window) {
    return b.make<LoadOp>(
        Place{getViewOf(tensor), window.position, window.inBounds},
        window.shape);
  }

  /// A grid's entries for `window`, with an extent of 1 where they agree.
  Value loadGrid(const Grid &grid, Point origin, Window window) {
    for (unsigned axis : {kRow, kColumn}) {
      if (staysInBlock(grid.block, origin, axis, window.shape[axis]))
        window.shape[axis] = 1;
      if (grid.block.isWhole(axis)) {
        window.position[axis] = b.index(0);
        window.inBounds[axis] = true;
        origin[axis] = 0;
      }
    }
    LoadOp entries = load(grid.values, window);
    entries.setBlockAttr(grid.block);
    if (origin != Point{0, 0})
      entries.setOrigin(ArrayRef<int64_t>(origin));
    return entries;
  }

  Operand loadGrids(Operand operand, const Window &window) {
    if (operand.zeros)
      operand.zeros->values = loadGrid(*operand.zeros, operand.origin, window);
    for (Grid &scale : operand.scales)
      scale.values = loadGrid(scale, operand.origin, window);
    return operand;
  }

  Value loadRowValues(Value tensor, const Window &window) {
    return loadGrid({tensor, b.getAttr<BlockAttr>(1, BlockAttr::kWhole)}, {},
                    window);
  }

  Value tileOp(QuantizeOp op, const Window &window) {
    Value input = tile(op.getInput(), window);
    Operand operand = loadGrids(op.getQuantized(), window);
    return numerics.quantize(op, input, getScaling(b, operand, window.shape));
  }

  Value tileOp(DequantizeOp op, const Window &window) {
    Value codes = tile(op.getData(), window);
    Operand operand = loadGrids(op.getQuantized(), window);
    return numerics.fromF32(
        numerics.dequantize(codes, getScaling(b, operand, window.shape)),
        op.getType().getElementType());
  }

  Value getMagnitudeBits(Value value) {
    return b.bitAnd(b.bitcast(numerics.toF32(value), b.getI32Type()),
                    INT32_MAX);
  }

  Value tileOp(FindScaleOp op, const Window &window) {
    Value magnitude = b.bitcast(getMagnitudeBits(tile(op.getInput(), window)),
                                b.getF32Type());
    Value global;
    if (op.getGlobal()) {
      auto whole = b.getAttr<BlockAttr>(BlockAttr::kWhole, BlockAttr::kWhole);
      global = stretch(b, loadGrid({op.getGlobal(), whole}, {}, window),
                       window.shape);
    }
    return numerics.findScale(op, magnitude, global);
  }

  /// The K loop. `step` gets the number of columns that count, or null if all
  /// of them always do.
  Value loopOverDepth(Value first, Value end, bool isEven, Value initial,
                      function_ref<Value(Value, Value, Value)> step) {
    return b.loop(first, end, schedule.depth, initial,
                  [&](Value k, ValueRange carried) -> SmallVector<Value> {
                    Value valid =
                        isEven ? Value() : b.min(b.sub(end, k), schedule.depth);
                    return {step(k, valid, carried.front())};
                  })[0];
  }

  Value accumulate(Statistic statistic, Value total, Value values) {
    // Magnitudes order like their bits, with NaN above all, so it is kept.
    if (statistic == Statistic::AbsMax)
      return b.max(total, getMagnitudeBits(values));
    if (statistic == Statistic::Sum)
      return b.add(total, b.sext(values, b.getI32Type()));
    if (!getElementTypeOrSelf(values).isF64())
      values = b.make<arith::ExtFOp>(
          total.getType(), b.bitcast(getMagnitudeBits(values), b.getF32Type()));
    return b.add(total, values);
  }

  Value tileOp(ReduceRunsOp op, const Window &window) {
    auto length = static_cast<int64_t>(op.getLength());
    Value columns = getViewOf(op.getInput()).getColumns();
    Value first = b.mul(window.position[kColumn], length);
    Value end = length ? b.min(b.add(first, length), columns) : columns;
    bool isEven = length % schedule.depth == 0;
    bool isMean = op.getStatistic() == Statistic::AbsMean;
    Point shape = {window.shape[kRow], schedule.depth};
    Type element = isMean ? Type(b.getF64Type()) : b.getI32Type();

    Value totals = loopOverDepth(
        first, end, isEven, b.constant(VectorType::get(shape, element), 0),
        [&](Value k, Value valid, Value total) {
          Value values =
              load(op.getInput(), {{window.position[kRow], k},
                                   shape,
                                   {window.inBounds[kRow],
                                    isEven && isMultiple(columns, shape[1])}});
          if (valid)
            values = b.make<MaskOp>(values, valid);
          return accumulate(op.getStatistic(), total, values);
        });
    auto type = VectorType::get(window.shape, element);
    Value total =
        b.make<ReduceOp>(type, totals, op.getStatistic() == Statistic::AbsMax);
    Type wanted = op.getType().getElementType();
    if (!isMean)
      return b.bitcast(total, wanted);
    Value count = b.zext(b.max(b.sub(end, first), 1), b.getI32Type());
    count = b.make<arith::SIToFPOp>(element, count);
    Value mean = b.div(total, b.make<vector::BroadcastOp>(type, count));
    if (wanted == element)
      return mean;
    return b.make<arith::TruncFOp>(type.clone(wanted), mean);
  }

  Value tileOp(ScaledDotOp op, const Window &window) {
    Value depth = getViewOf(op.getLhs()).getColumns();
    bool isEven = isMultiple(depth, schedule.depth);
    auto type = VectorType::get(window.shape, b.getF32Type());
    Value sum = loopOverDepth(
        b.index(0), depth, isEven, b.constant(type, 0),
        [&](Value k, Value valid, Value carried) {
          auto windowOf = [&](unsigned axis) {
            return Window{{window.position[axis], k},
                          {window.shape[axis], schedule.depth},
                          {window.inBounds[axis], isEven}};
          };
          auto loadSide = [&](const Operand &side, unsigned axis) {
            Value data = load(side.data, windowOf(axis));
            Operand tiles = loadGrids(side, windowOf(axis));
            tiles.data = data;
            return tiles;
          };
          Product whole = op.getProduct();
          Product tiles{loadSide(whole.lhs, kRow),
                        loadSide(whole.rhs, kColumn)};
          Value sums = op.getSums()
                           ? loadRowValues(op.getSums(), windowOf(kRow))
                           : Value();
          return b.make<ScaledDotOp>(tiles, sums, valid, carried,
                                     op.getInstructionAttr());
        });
    sum = b.add(numerics.toF32(tile(op.getDest(), window)), sum);
    return numerics.fromF32(sum, getElementTypeOrSelf(op.getType()));
  }

  Emitter &b;
  TileNumerics numerics;
  const Schedule &schedule;
};

/// A rough guess at one CPU thread's time, from the elements that are touched.
Value estimateNanoseconds(Emitter &b, Operation *root, Position sizes) {
  Value results = b.mul(sizes[kRow], sizes[kColumn]);
  if (auto reduce = dyn_cast<ReduceRunsOp>(root))
    return b.div(b.mul(sizes[kRow], getViewOf(reduce.getInput()).getColumns()),
                 8);
  if (auto dot = dyn_cast<ScaledDotOp>(root))
    return b.mul(b.ceilDiv(results, dot.getProduct().isBytes() ? 128 : 16),
                 getViewOf(dot.getLhs()).getColumns());
  return b.div(results, 4);
}

void tileKernel(MaterializeOp result) {
  Emitter b(result);
  Schedule schedule = getPlanAround(result);
  auto view = result.getView().getDefiningOp<ViewOp>();
  auto reduce = result.getValue().getDefiningOp<ReduceRunsOp>();
  if (reduce && reduce.getTransposed())
    view =
        b.make<ViewOp>(view.getElementType(), view.getData(), view.getStride(),
                       Position{view.getColumns(), view.getRows()},
                       view.getLayout().transposed());

  // The loop's bounds go before the kernel, where the host can count tiles.
  auto kernel = cast<KernelOp>(result->getParentOp());
  Emitter host(kernel);
  Position sizes = getPaddedSizes(host, view);
  if (!schedule.isForGpu())
    kernel.getNanosecondsMutable().assign(
        estimateNanoseconds(host, result.getValue().getDefiningOp(), sizes));
  auto tiles = b.make<scf::ForallOp>(
      ArrayRef<OpFoldResult>{b.getIndexAttr(0), b.getIndexAttr(0)},
      ArrayRef<OpFoldResult>{sizes[kRow], sizes[kColumn]},
      getAsIndexOpFoldResult(b.getContext(), schedule.tile), ValueRange(),
      std::nullopt);
  b.setInsertionPointToStart(tiles.getBody());
  // A cluster may have a block to spare, whose tile is past the last column.
  Window window{{tiles.getInductionVar(kRow), tiles.getInductionVar(kColumn)},
                schedule.tile,
                {isMultiple(view.getRows(), schedule.tile[kRow]),
                 isMultiple(view.getColumns(),
                            schedule.tile[kColumn] * schedule.cluster)}};
  Value value = Tiler(b, schedule).tile(result.getValue(), window);
  b.make<StoreOp>(value, Place{view, window.position, window.inBounds});
  result.erase();
}

struct TileKernels : impl::TileKernelsBase<TileKernels> {
  void runOnOperation() override {
    llvm::for_each(collect<MaterializeOp>(getOperation()), tileKernel);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
