// Puts a batch's region into the function's graph once, for whichever problem
// is current. Its kernels are then compiled once, however many problems there
// are.

#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_INLINEBATCHES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

LogicalResult inlineBatch(BatchOp op) {
  if (op->getParentOfType<GroupedOp>() || op->getParentOfType<BatchOp>() ||
      !collect<GroupedOp>(op).empty())
    return emitError(op.getLoc(), "qgemm.batch cannot be compiled inside or "
                                  "around qgemm.grouped or another batch");
  Emitter b(op);
  auto problems = llvm::seq(op.getNumProblems());
  for (BlockArgument each : op.getBody()->getArguments())
    each.replaceAllUsesWith(b.make<BatchSelectOp>(
        each.getType(), llvm::map_to_vector(problems, [&](unsigned problem) {
          return op.getInputsOf(problem)[each.getArgNumber()];
        })));
  for (Operation &inner :
       llvm::make_early_inc_range(op.getBody()->without_terminator()))
    inner.moveBefore(op);
  for (unsigned problem : problems)
    for (auto [result, each] : llvm::zip(op.getResultsOf(problem),
                                         op.getBody()->back().getOperands()))
      result.replaceAllUsesWith(
          b.make<BatchExtractOp>(result.getType(), each, problem));
  op.erase();
  return success();
}

struct InlineBatches : impl::InlineBatchesBase<InlineBatches> {
  void runOnOperation() override {
    if (failed(rewriteEach<BatchOp>(getOperation(), inlineBatch)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
