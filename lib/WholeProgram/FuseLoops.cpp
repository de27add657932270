// Upstream's elementwise fusion, where that repeats no work. Afterwards each op
// has a destination of its own, so that bufferization has no conflict to find.

#include "Passes.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qgemm/Support/Reshapes.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_FUSELOOPS
#include "Passes.h.inc"

namespace {

bool isWorthFusing(OpOperand *operand) {
  auto producer = operand->get().getDefiningOp<linalg::GenericOp>();
  auto consumer = dyn_cast<linalg::GenericOp>(operand->getOwner());
  // An assert would keep the producer alive, and its user from vectorizing.
  if (!producer || !consumer || !isMemoryEffectFree(producer))
    return false;
  bool onlyMoves = producer.getBlock()->without_terminator().empty();
  auto isPlain = [](AffineMap map) { return map.isMinorIdentity(); };
  if (onlyMoves && llvm::all_of(producer.getIndexingMapsArray(), isPlain))
    return true;
  // Otherwise each of its elements must be computed once.
  return producer->hasOneUse() &&
         consumer.getMatchingIndexingMap(operand).isPermutation();
}

void generalize(RewriterBase &rewriter, Operation *root) {
  for (auto op : tile::collect<linalg::SoftmaxOp>(root)) {
    rewriter.setInsertionPoint(op);
    if (auto parts = op.decomposeOperation(rewriter); succeeded(parts))
      rewriter.replaceOp(op, *parts);
  }
  for (auto op : tile::collect<linalg::LinalgOp>(root)) {
    rewriter.setInsertionPoint(op);
    if (!isa<linalg::GenericOp, linalg::FillOp>(op))
      (void)linalg::generalizeNamedOp(rewriter, op);
  }
}

/// Gives `use` its own copy of a tensor that is empty or filled.
void unshare(OpOperand &use) {
  Operation *source = use.get().getDefiningOp();
  if (!isa_and_present<tensor::EmptyOp, linalg::FillOp>(source))
    return;
  Operation *copy = OpBuilder(use.getOwner()).clone(*source);
  use.set(copy->getResult(0));
  if (auto fill = dyn_cast<linalg::FillOp>(copy))
    unshare(*fill.getDpsInitOperand(0));
}

struct FuseLoops : impl::FuseLoopsBase<FuseLoops> {
  void runOnOperation() override {
    MLIRContext *context = &getContext();
    IRRewriter rewriter(context);
    auto apply = [&](RewritePatternSet patterns) {
      FrozenRewritePatternSet frozen(std::move(patterns));
      for (auto function : getOperation().getOps<func::FuncOp>()) {
        (void)applyPatternsGreedily(
            function, frozen, GreedyRewriteConfig().setUseTopDownTraversal());
        DominanceInfo dominance;
        eliminateCommonSubExpressions(rewriter, dominance, function);
      }
    };
    generalize(rewriter, getOperation());

    // A tensor that is asked for its size would count as used.
    RewritePatternSet sizes(context);
    memref::populateResolveRankedShapedTypeResultDimsPatterns(sizes);
    tensor::DimOp::getCanonicalizationPatterns(sizes, context);
    cf::AssertOp::getCanonicalizationPatterns(sizes, context);
    apply(std::move(sizes));

    RewritePatternSet fusions(context);
    linalg::populateElementwiseOpsFusionPatterns(fusions, isWorthFusing);
    memref::populateResolveRankedShapedTypeResultDimsPatterns(fusions);
    cf::AssertOp::getCanonicalizationPatterns(fusions, context);
    apply(std::move(fusions));

    for (auto op : tile::collect<DestinationStyleOpInterface>(getOperation()))
      llvm::for_each(op.getDpsInitsMutable(), unshare);
    tile::lowerEach<tensor::ExpandShapeOp>(getOperation(), makeLowerable);
    tile::eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::whole
