// Turns a `qtile.scaled_dot` on tiles into a `qtile.dot` in the instruction's
// own types. Each level of scales is applied at the cheapest point that is
// correct:
//
//   constant along K         to the accumulator, after the loop
//   constant within a step   acc = fma(scale, dot(a, w), acc)
//   neither                  to the operand, as it is decoded, or to each
//                            sub-block's sum if both are integers
//
// Integer accumulators stay integers until they meet their first scale. Beside
// such an accumulator, or on a GPU where nothing changes within a step, the
// weights' minimums multiply the activations' row sums. Otherwise they go into
// decoding, and take their side's scales along.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Scales.h"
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

/// The product of both sides' scales at `placement`, in the result's shape.
/// Those of weights with minimums are left to addMinimums().
Value combineScales(Emitter &b, ScaledDotOp op, Placement placement) {
  auto combine = [&](const Operand &side) {
    return multiplyLevels(b, withScalesAt(side, placement).scales,
                          placement == Placement::AfterLoop);
  };
  Value rows = combine(op.getProduct().lhs);
  Operand rhs = op.getProduct().rhs;
  Value columns =
      rhs.minimums.empty() ? alongColumns(b, combine(rhs)) : Value();
  Value both = multiplyTiles(b, rows, columns);
  return both ? stretch(b, both, getShape(op)) : Value();
}

/// The weights' scales times their product, plus their minimums' share, plus
/// `total` if that is not null.
Value addMinimums(Emitter &b, ScaledDotOp op, const PartialProduct &partial,
                  Value total) {
  Operand rhs =
      withScalesAt(op.getProduct().rhs, Placement::PartialAccumulator);
  Value scales = alongColumns(b, multiplyLevels(b, rhs.scales)), scaled;
  if (!total)
    scaled = multiplyTiles(b, partial.tile, scales);
  else if (scales)
    scaled = b.make<vector::FMAOp>(stretch(b, scales, getShape(op)),
                                   partial.tile, total);
  else
    scaled = b.add(partial.tile, total);
  return b.make<vector::FMAOp>(partial.rowSums, partial.minimums, scaled);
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
void foldScales(ScaledDotOp op, bool usesSums) {
  Emitter b(op);
  const Schedule &schedule = getSchedule(op);
  bool foldsAll = schedule.foldScales && !schedule.isForGpu();
  auto [lhs, rhs] = op.getProduct();
  usesSums |= schedule.isForGpu() &&
              llvm::all_of(llvm::concat<Grid>(rhs.scales, rhs.minimums),
                           [](const Grid &level) {
                             return getShape(level.values)[kColumn] == 1;
                           });
  if (schedule.foldScales || (!rhs.minimums.empty() && !usesSums))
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
  InstructionInfo info = op.getInstructionAttr().getInfo();
  StringRef words[] = {"after the loop", "on partial sums", "in decoding"};
  if (info.scaleBlock != 0)
    words[2] = "in the instruction";
  else if (info.accumulatorElement.isInteger())
    words[2] = "on sub-blocks' sums";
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

  if (sum.getType() != op.getType()) {
    if (offset != 0)
      sum = b.sub(sum, stretch(b, b.mul(reload(b, op.getSums()), offset),
                               getShape(sum)));
    sum = readLevel(b, sum, Encoding::Signed);
  }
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
  bool usesSums =
      op.getSums() &&
      op.getInstructionAttr().getInfo().accumulatorElement.isInteger();
  foldScales(op, usesSums);
  report(op);

  Emitter b(op);
  Product product = op.getProduct();
  int64_t offset = usesSums ? backend.getRhsOffset(product) : 0;
  Value scale = combineScales(b, op, Placement::PartialAccumulator);
  // Even with no scale, each step has its own partial accumulator, which bounds
  // the rounding error.
  PartialProduct step =
      backend.emitDot(b, op,
                      {withScalesAt(product.lhs, Placement::Decoding),
                       withScalesAt(product.rhs, Placement::Decoding)});
  if (!product.isInteger())
    step.tile = readLevel(b, step.tile, Encoding::Signed);
  retypeAccumulator(loop, cast<BlockArgument>(op.getDest()),
                    cast<VectorType>(step.tile.getType()));
  Value total = op.getDest(), sum;
  if (scale)
    sum = b.make<vector::FMAOp>(
        scale, step.minimums ? addMinimums(b, op, step, nullptr) : step.tile,
        total);
  else
    sum = step.minimums ? addMinimums(b, op, step, total)
                        : b.add(step.tile, total);
  finishAfterLoop(op, loop, offset, step.factor);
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
