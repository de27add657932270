// Turns a `qtile.scaled_dot` on tiles into a `qtile.dot` in the instruction's
// own types. Each level of scales is applied at the cheapest point that is
// correct:
//
//   constant along K         to the accumulator, after the loop
//   constant within a step   acc = fma(scale, dot(a, w), acc)
//   neither                  to the operand, as it is decoded
//
// Integer accumulators stay integers until they meet their first scale.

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

Placement place(const Grid &scale) {
  if (isConstantAlongK(scale))
    return Placement::AfterLoop;
  return getShape(scale.values)[kColumn] == 1 ? Placement::PartialAccumulator
                                              : Placement::Decoding;
}

Operand withScalesAt(Operand operand, Placement placement) {
  llvm::erase_if(operand.scales,
                 [&](const Grid &scale) { return place(scale) != placement; });
  return operand;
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

/// The product of both sides' scales at `placement`, in the result's shape.
Value combineScales(Emitter &b, ScaledDotOp op, Placement placement) {
  auto combine = [&](const Operand &side) {
    Value product;
    for (const Grid &scale : withScalesAt(side, placement).scales) {
      Value values = placement == Placement::AfterLoop ? reload(b, scale.values)
                                                       : scale.values;
      product = multiply(b, product, TileNumerics(b).toF32(values));
    }
    return product;
  };
  Value rows = combine(op.getProduct().lhs);
  Value columns = alongColumns(b, combine(op.getProduct().rhs));
  Value both = multiply(b, rows, columns);
  return both ? stretch(b, both, getShape(op)) : Value();
}

/// From a sum of integers that had `offset` added, to the f32 of the true sum.
/// `rowSums` may be null if there is nothing to undo.
Value finishIntegers(Emitter &b, Value sum, const Operand &rhs, Value rowSums,
                     int64_t offset) {
  if (rowSums) {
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
    if (place(scale) != placement)
      continue;
    scale.values = stretch(b, scale.values, getShape(side.data));
    scale.block = b.getAttr<BlockAttr>(scale.block.getRows(), 1);
  }
}

/// A GPU folds the weights' scales to save work in the K loop. A CPU folds
/// every scale, so that no unscaled product can overflow.
void foldScales(ScaledDotOp op) {
  Emitter b(op);
  auto [lhs, rhs] = op.getProduct();
  foldScales(b, rhs, Placement::PartialAccumulator);
  if (!getSchedule(op).isForGpu()) {
    foldScales(b, rhs, Placement::AfterLoop);
    foldScales(b, lhs, Placement::PartialAccumulator);
    foldScales(b, lhs, Placement::AfterLoop);
  }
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
          (name + words[llvm::to_underlying(place(scale))]).str());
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
  const Schedule &schedule = getSchedule(op);
  if (schedule.foldScales)
    foldScales(op);
  report(op);

  Emitter b(op);
  Product product = op.getProduct();
  InstructionInfo info = op.getInstructionAttr().getInfo();
  bool isInIntegers = info.accumulatorElement.isInteger();
  int64_t offset = isInIntegers && op.getSums() ? product.getRhsOffset() : 0;
  Value scale = combineScales(b, op, Placement::PartialAccumulator);
  // Even with no scale, each step has its own partial accumulator, which bounds
  // the rounding error.
  auto [partial, factor] =
      backend.emitDot(b, op,
                      {withScalesAt(product.lhs, Placement::Decoding),
                       withScalesAt(product.rhs, Placement::Decoding)});
  if (isInIntegers && !product.isInteger())
    partial = finishIntegers(b, partial, product.rhs, op.getSums(), offset);
  retypeAccumulator(loop, cast<BlockArgument>(op.getDest()),
                    cast<VectorType>(partial.getType()));
  Value sum = scale ? b.make<vector::FMAOp>(scale, partial, op.getDest())
                    : b.add(partial, op.getDest());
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
