// Turns a `qtile.scaled_dot` on tiles into a `qtile.dot` in the instruction's
// own types. Each level of scales is applied at the cheapest point that is
// correct:
//
//   constant along K         to the accumulator, after the loop
//   constant within a step   acc = fma(scale, dot(a, w), acc)
//   neither                  to the operand, as it is decoded
//
// Integer accumulators stay integers until they meet their first scale. Beside
// such an accumulator, the weights' minimums multiply the activations' row
// sums. Otherwise they go into decoding, and take their side's scales along.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PLACESCALES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

enum class Placement : uint8_t { AfterLoop, PartialAccumulator, Decoding };

Placement place(const Operand &side, const Grid &scale) {
  // A scale after the loop would apply to the minimums too.
  if (isConstantAlongK(scale) && side.minimums.empty())
    return Placement::AfterLoop;
  return getShape(scale.values)[kColumn] == 1 ? Placement::PartialAccumulator
                                              : Placement::Decoding;
}

Operand withScalesAt(Operand side, Placement placement) {
  llvm::erase_if(side.scales, [&](const Grid &scale) {
    return place(side, scale) != placement;
  });
  return side;
}

Value multiply(Emitter &b, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  Point shape = {std::max(getShape(lhs)[kRow], getShape(rhs)[kRow]),
                 std::max(getShape(lhs)[kColumn], getShape(rhs)[kColumn])};
  return b.mul(stretch(b, lhs, shape), stretch(b, rhs, shape));
}

/// Scales or zero points of the rhs, whose rows are the result's columns.
Value alongColumns(Emitter &b, Value grid) {
  if (!grid || getShape(grid)[kRow] == 1)
    return grid;
  return b.make<vector::TransposeOp>(grid, ArrayRef<int64_t>{1, 0});
}

/// The f32 product of levels, or null. With `reloads`, they are loaded anew.
Value multiplyLevels(Emitter &b, ArrayRef<Grid> levels, bool reloads = false) {
  Value product;
  for (const Grid &level : levels) {
    Value values = reloads ? reload(b, level.values) : level.values;
    product =
        multiply(b, product,
                 TileNumerics(b).toF32(readLevel(b, values, level.encoding)));
  }
  return product;
}

/// The product of both sides' scales at `placement`, in the result's shape.
Value combineScales(Emitter &b, ScaledDotOp op, Placement placement) {
  auto combine = [&](const Operand &side) {
    return multiplyLevels(b, withScalesAt(side, placement).scales,
                          placement == Placement::AfterLoop);
  };
  Value rows = combine(op.getProduct().lhs);
  Value columns = alongColumns(b, combine(op.getProduct().rhs));
  Value both = multiply(b, rows, columns);
  return both ? stretch(b, both, getShape(op)) : Value();
}

/// `sum` plus the weights' minimums times the activations' scaled row sums.
Value addMinimums(Emitter &b, ScaledDotOp op, Value sum) {
  auto [lhs, rhs] = op.getProduct();
  Value rows =
      multiply(b, readLevel(b, op.getSums(), Encoding::Signed),
               multiplyLevels(
                   b, withScalesAt(lhs, Placement::PartialAccumulator).scales));
  Value columns = alongColumns(b, multiplyLevels(b, rhs.minimums));
  return b.make<vector::FMAOp>(stretch(b, rows, getShape(op)),
                               stretch(b, columns, getShape(op)), sum);
}

/// From a sum of integers that had `offset` added, to the f32 of the true sum.
/// `rowSums` may be null if there is nothing to undo.
Value finishIntegers(Emitter &b, Value sum, const Operand &rhs, Value rowSums,
                     int64_t offset) {
  if (rowSums && (rhs.zeros || offset != 0)) {
    Value excess =
        rhs.zeros
            ? multiply(b, rowSums,
                       alongColumns(b, b.add(decodeIntegers(
                                                 b, rhs.zeros->values,
                                                 rhs.encoding, b.getI32Type()),
                                             offset)))
            : b.mul(rowSums, offset);
    sum = b.sub(sum, stretch(b, excess, getShape(sum)));
  }
  return b.make<arith::SIToFPOp>(withElement(sum, b.getF32Type()), sum);
}

/// Gives each scale at `placement` one column for each of the step's, which
/// moves it into decoding.
void foldScales(Emitter &b, Operand &side, Placement placement) {
  for (Grid &scale : side.scales) {
    if (place(side, scale) != placement)
      continue;
    scale.values = stretch(b, scale.values, getShape(side.data));
    scale.block = b.getAttr<BlockAttr>(scale.block.getRows(), 1);
  }
}

/// With `fold` in the schedule, a GPU folds the weights' scales to save work in
/// the K loop. A CPU folds every scale, so that no unscaled product can
/// overflow.
void foldScales(ScaledDotOp op, bool addsMinimumsApart) {
  Emitter b(op);
  const Schedule &schedule = getSchedule(op);
  bool foldsAll = schedule.foldScales && !schedule.isForGpu();
  auto [lhs, rhs] = op.getProduct();
  if (schedule.foldScales || (!rhs.minimums.empty() && !addsMinimumsApart))
    foldScales(b, rhs, Placement::PartialAccumulator);
  if (foldsAll)
    foldScales(b, rhs, Placement::AfterLoop);
  if (foldsAll || !lhs.minimums.empty())
    foldScales(b, lhs, Placement::PartialAccumulator);
  if (foldsAll)
    foldScales(b, lhs, Placement::AfterLoop);
  op.getLhsGridsMutable().assign(lhs.getGrids());
  op.getRhsGridsMutable().assign(rhs.getGrids());
  op.setLhsClauseAttr(lhs.getClause());
  op.setRhsClauseAttr(rhs.getClause());
}

void report(ScaledDotOp op) {
  bool isNative = op.getInstructionAttr().getInfo().scaleBlock != 0;
  StringRef words[] = {"after the loop", "on partial sums",
                       isNative ? "in the instruction" : "in decoding"};
  Product product = op.getProduct();
  SmallVector<std::string> entries;
  for (auto [name, side] :
       {std::pair("lhs ", &product.lhs), std::pair("rhs ", &product.rhs)})
    for (const Grid &scale : side->scales)
      entries.push_back(
          (name + words[llvm::to_underlying(place(*side, scale))]).str());
  if (auto kernel = op->getParentOfType<KernelOp>())
    kernel.addToReport("scales",
                       entries.empty() ? "none" : llvm::join(entries, ", "));
}

/// Makes the loop carry `type`, from zero.
void retypeAccumulator(scf::ForOp loop, BlockArgument sum, VectorType type) {
  OpOperand *initial = loop.getTiedLoopInit(sum);
  initial->set(Emitter(loop).constant(type, 0));
  sum.setType(type);
  loop.getTiedLoopResult(initial).setType(type);
}

void finishAfterLoop(ScaledDotOp op, scf::ForOp loop, int64_t offset,
                     double factor) {
  Value sum = loop.getTiedLoopResult(cast<BlockArgument>(op.getDest()));
  SmallVector<OpOperand *> uses =
      llvm::to_vector(llvm::make_pointer_range(sum.getUses()));
  Emitter b(op);
  b.setInsertionPointAfter(loop);

  if (sum.getType() != op.getType())
    sum = finishIntegers(b, sum, op.getProduct().rhs,
                         op.getSums() ? reload(b, op.getSums()) : Value(),
                         offset);
  if (factor != 1)
    sum = b.mul(sum, factor);
  if (Value scale = combineScales(b, op, Placement::AfterLoop))
    sum = b.mul(sum, scale);
  for (OpOperand *use : uses)
    use->set(sum);
}

LogicalResult placeScales(ScaledDotOp op, const Backend &backend) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  if (!isTile(op) || !op.getInstruction() || !loop ||
      !llvm::is_contained(loop.getRegionIterArgs(), op.getDest()))
    return op.emitOpError("must be the step of a K loop, with an instruction");
  InstructionInfo info = op.getInstructionAttr().getInfo();
  bool isInIntegers = info.accumulatorElement.isInteger();
  bool usesSums = isInIntegers && op.getSums();
  bool addsMinimums = usesSums && !op.getProduct().rhs.minimums.empty();
  foldScales(op, addsMinimums);
  report(op);

  Emitter b(op);
  Product product = op.getProduct();
  int64_t offset = usesSums ? backend.getRhsOffset(product) : 0;
  Value scale = combineScales(b, op, Placement::PartialAccumulator);
  Product decoded{withScalesAt(product.lhs, Placement::Decoding),
                  withScalesAt(product.rhs, Placement::Decoding)};
  if (addsMinimums)
    decoded.rhs.minimums.clear();
  // Even with no scale, each step has its own partial accumulator, which bounds
  // the rounding error.
  auto [partial, factor] = backend.emitDot(b, op, decoded);
  if (isInIntegers && !product.isInteger())
    partial = finishIntegers(b, partial, product.rhs, op.getSums(), offset);
  retypeAccumulator(loop, cast<BlockArgument>(op.getDest()),
                    cast<VectorType>(partial.getType()));
  Value sum = op.getDest();
  if (addsMinimums)
    sum = addMinimums(b, op, sum);
  sum =
      scale ? b.make<vector::FMAOp>(scale, partial, sum) : b.add(partial, sum);
  finishAfterLoop(op, loop, offset, factor);
  replaceOp(op, sum);
  return success();
}

struct PlaceScales : impl::PlaceScalesBase<PlaceScales> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target ||
        failed(rewriteEach<ScaledDotOp>(getOperation(), [&](ScaledDotOp op) {
          return placeScales(op, *target->backend);
        })))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
