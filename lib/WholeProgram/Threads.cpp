#include "Threads.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using namespace mlir::qgemm;

/// Whether its turns write different elements of every result.
static bool isIndependent(linalg::LinalgOp op, unsigned loop) {
  AffineExpr index = getAffineDimExpr(loop, op.getContext());
  return op.getIteratorTypesArray()[loop] == utils::IteratorType::parallel &&
         op.getNumDpsInits() > 0 &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &output) {
           return llvm::is_contained(
               op.getMatchingIndexingMap(&output).getResults(), index);
         });
}

static unsigned countThreadLoops(linalg::LinalgOp op) {
  unsigned count = 0;
  while (count < op.getNumLoops() && isIndependent(op, count))
    ++count;
  return count;
}

linalg::LinalgOp whole::orderForThreads(linalg::LinalgOp op) {
  if (op.getNumLoops() < 2 || op.getNumDpsInits() == 0)
    return op;
  llvm::SetVector<unsigned> order;
  for (AffineExpr index :
       op.getMatchingIndexingMap(op.getDpsInitOperand(0)).getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && isIndependent(op, loop.getPosition()))
      order.insert(loop.getPosition());
  order.insert_range(llvm::seq(op.getNumLoops()));
  if (llvm::is_sorted(order))
    return op;
  IRRewriter rewriter(op);
  if (!isa<linalg::GenericOp>(op))
    if (auto generic = linalg::generalizeNamedOp(rewriter, op);
        succeeded(generic))
      op = *generic;
  if (auto generic = dyn_cast<linalg::GenericOp>(*op))
    (void)linalg::interchangeGenericOp(rewriter, generic, order.getArrayRef());
  return op;
}

Value whole::countThreads(Emitter &b, linalg::LinalgOp op) {
  auto ranges = op.createLoopRanges(b, b.getLoc());
  Value count = b.index(1);
  for (const Range &range : ArrayRef(ranges).take_front(countThreadLoops(op)))
    count = b.mul(count,
                  getValueOrCreateConstantIndexOp(b, b.getLoc(), range.size));
  return count;
}

LogicalResult whole::lowerToThread(linalg::LinalgOp op, Value thread) {
  IRRewriter rewriter(op);
  unsigned count = countThreadLoops(op);
  FailureOr<linalg::LinalgLoops> loops = linalg::linalgOpToLoops(rewriter, op);
  if (failed(loops))
    return op.emitOpError("cannot be lowered to loops");
  op.erase();
  for (unsigned depth : llvm::reverse(llvm::seq(count))) {
    auto loop = cast<scf::ForOp>((*loops)[depth]);
    Emitter b(loops->front());
    Value index = thread;
    if (depth > 0) {
      index = b.rem(thread, loop.getUpperBound());
      thread = b.div(thread, loop.getUpperBound());
    }
    loop.getBody()->getTerminator()->erase();
    rewriter.inlineBlockBefore(loop.getBody(), loop, index);
    loop.erase();
  }
  return success();
}
