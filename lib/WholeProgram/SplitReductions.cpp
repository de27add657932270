// A reduction of a whole tensor would be one thread's work on a GPU. If it has
// several loops, this makes the last one parallel, and reduces along it after:
//
//   sum(x[i, j] for i, j)  ->  t[j] = sum(x[i, j] for i); sum(t[j] for j)

#include "Passes.h"
#include "mlir/Analysis/SliceAnalysis.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "Passes.h.inc"

namespace {

/// The one op that adds an element to the result, if order does not matter.
Operation *findCombiner(linalg::GenericOp op) {
  SmallVector<Operation *> ops;
  if (!matchReduction(op.getRegionOutputArgs(), 0, ops) || ops.size() != 1 ||
      !op.getRegionOutputArgs().front().hasOneUse())
    return nullptr;
  return isa<arith::AddFOp, arith::AddIOp, arith::MaximumFOp, arith::MaxSIOp,
             arith::MaxUIOp, arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(
             ops.front())
             ? ops.front()
             : nullptr;
}

void split(Emitter &b, linalg::GenericOp op) {
  if (!op.hasPureTensorSemantics() || op.getNumResults() != 1)
    return;
  auto type = cast<RankedTensorType>(op.getType(0));
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  llvm::erase_if(loops, [&](unsigned loop) { return ranges[loop] == 1; });
  if (loops.size() < 2 || !type.hasStaticShape() ||
      type.getNumElements() != 1 || !type.getElementType().isIntOrFloat())
    return;
  Operation *combiner = findCombiner(op);
  if (!combiner)
    return;

  unsigned last = loops.back();
  Range range =
      cast<linalg::LinalgOp>(*op).createLoopRanges(b, b.getLoc())[last];
  Value neutral =
      b.make<arith::ConstantOp>(*arith::getNeutralElement(combiner));
  Value empty =
      b.make<tensor::EmptyOp>(ArrayRef(range.size), neutral.getType());
  Value start = b.make<linalg::FillOp>(neutral, empty).getResult(0);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.back() = AffineMap::get(op.getNumLoops(), 0, b.getAffineDimExpr(last));
  SmallVector iterators(op.getNumLoops(), utils::IteratorType::reduction);
  iterators[last] = utils::IteratorType::parallel;
  auto parts = b.make<linalg::GenericOp>(start.getType(), op.getInputs(), start,
                                         maps, iterators);
  parts.getRegion().takeBody(op.getRegion());

  SmallVector origin(type.getRank(), b.getAffineConstantExpr(0));
  auto total = b.make<linalg::GenericOp>(
      type, parts.getResults(), op.getOutputs(),
      ArrayRef{b.getDimIdentityMap(),
               AffineMap::get(1, 0, origin, b.getContext())},
      utils::IteratorType::reduction,
      [&](OpBuilder &body, Location loc, ValueRange arguments) {
        Operation *copy = body.clone(*combiner);
        copy->setOperands(arguments);
        linalg::YieldOp::create(body, loc, copy->getResults());
      });
  tile::replaceOp(op, total.getResults());
}

struct SplitReductions : impl::SplitReductionsBase<SplitReductions> {
  void runOnOperation() override {
    tile::lowerEach<linalg::GenericOp>(getOperation(), split);
  }
};

} // namespace
} // namespace mlir::qgemm::whole
