// Reduces the graph to three kinds of work: reductions along rows, matmuls and
// elementwise ops. Each `qgemm.matmul` becomes a `qtile.scaled_dot`. A
// `qgemm.find_scale` that is not fused becomes `qtile.reduce_blocks`, followed
// by an elementwise `find_scale` on blocks of 1x1, and a row reduction that is
// not fused becomes one too.

#include "qgemm/Dialect/Tile/Transforms/Sizes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Schedule/SubBlocks.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_EXPANDGRAPH
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

Value reduceRuns(Emitter &b, Statistic statistic, Value input, int64_t length,
                 bool transposed, Type element) {
  Point shape = getShape(input);
  shape[kColumn] =
      b.getAttr<BlockAttr>(1, length).countBlocks(kColumn, shape[kColumn]);
  if (transposed)
    std::swap(shape[kRow], shape[kColumn]);
  return b.make<ReduceBlocksOp>(RankedTensorType::get(shape, element),
                                statistic, input, length, transposed);
}

void splitFindScale(FindScaleOp op) {
  if (isa<FusedOp>(op->getParentOp()))
    return;
  Emitter b(op);
  BlockAttr block = op.getBlock();
  bool isMean = op.getRule() == ScaleRule::Mean;
  Statistic statistic = isMean ? Statistic::AbsMean : Statistic::AbsMax;
  Type f32 = b.getF32Type();
  Value value = op.getInput();
  if (block.getRows() != 1) {
    // Two steps keep every thread busy, even when one block is the tensor.
    value = reduceRuns(b, statistic, value, block.getColumns(), true,
                       isMean ? b.getF64Type() : f32);
    value = reduceRuns(b, statistic, value, block.getRows(), true, f32);
  } else if (block.getColumns() != 1) {
    value = reduceRuns(b, statistic, value, block.getColumns(), false, f32);
  }
  op.getInputMutable().set(value);
  op.setBlockAttr(b.getAttr<BlockAttr>(1, 1));
  if (isMean)
    op.setRule(ScaleRule::Ratio);
}

void splitRowReduction(linalg::GenericOp op) {
  std::optional<Statistic> statistic = getRowStatistic(op);
  if (!statistic || isa<FusedOp>(op->getParentOp()))
    return;
  Emitter b(op);
  Value initial = op.getOutputs().front();
  Value total =
      b.make<ReduceBlocksOp>(initial.getType(), *statistic,
                             op.getInputs().front(), BlockAttr::kWhole, false);
  replaceOp(op, *statistic == Statistic::Sum
                    ? b.add(total, initial)
                    : b.make<arith::MaximumFOp>(total, initial));
}

void expandMatmul(MatmulOp op, const Target &target) {
  // The check and the sums come before the product's kernel.
  Emitter b(isa<FusedOp>(op->getParentOp()) ? op->getParentOp() : op);
  Product product{op.getLhsOperand(), op.getRhsOperand()};
  if (product.isInteger())
    require(b, "K, for an integer sum that must fit in 32 bits,",
            getSizes(b, op.getLhs())[kColumn], b.index(0),
            b.index(product.getMaxExactK()));
  // a . w = a . (w + offset) - offset * sum(a), and w + offset is unsigned.
  // The sum of a run between scales is exact in f32, where the scales want it.
  Value sums;
  if (target.backend->needsRowSums(product))
    sums = reduceRuns(
        b, Statistic::Sum, product.lhs.data, getRowSumLength(product), false,
        product.isInteger() ? Type(b.getI32Type()) : b.getF32Type());
  b.setInsertionPoint(op);
  b.setLoc(op.getLoc());
  auto dot =
      b.make<ScaledDotOp>(product, sums, Value(), op.getDest(), Instruction());
  dot->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  replaceOp(op, dot.getResult());
}

struct ExpandGraph : impl::ExpandGraphBase<ExpandGraph> {

  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    llvm::for_each(collect<FindScaleOp>(getOperation()), splitFindScale);
    llvm::for_each(collect<linalg::GenericOp>(getOperation()),
                   splitRowReduction);
    for (auto op : collect<MatmulOp>(getOperation()))
      expandMatmul(op, *target);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
