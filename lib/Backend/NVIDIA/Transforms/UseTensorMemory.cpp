// Puts the accumulators of `tcgen05` in tensor memory, as the stages of a
// second pipeline. The IR stays sequential. Where a K loop only adds up its
// dots, the totals stay there until it ends:
//
//   %acc = for k {                 %empty = qtile.producer_acquire %pipeline
//     yield dot + %acc       =>    for k { qnvidia.tcgen05_dot into [%empty] }
//   }                              qtile.producer_commit %pipeline
//   epilogue(%acc)                 %full = qtile.consumer_wait %pipeline
//                                  epilogue(qtile.load [%full])
//                                  qtile.consumer_release %pipeline
//
// Where it scales each dot, each one takes a stage in the same way, inside the
// loop, and the totals stay in registers.

#include "../Schedule/TensorMemory.h"
#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_USETENSORMEMORY
#include "Passes.h.inc"

namespace {

/// The dots that a loop adds to `total`, in order. There are none if it does
/// anything else to it.
SmallVector<DotOp> findAddedDots(Value total) {
  SmallVector<DotOp> dots;
  while (total.hasOneUse()) {
    Operation *user = *total.user_begin();
    if (isa<scf::YieldOp>(user))
      return dots;
    auto dot = isa<arith::AddFOp, arith::AddIOp>(user)
                   ? user->getOperand(0).getDefiningOp<DotOp>()
                   : DotOp();
    if (!dot || !dot->hasOneUse())
      break;
    dots.push_back(dot);
    total = user->getResult(0);
  }
  return {};
}

/// The op that adds a partial accumulator to its total.
Operation *findPromotion(Operation *op) {
  while (!isa<vector::FMAOp, arith::AddFOp, arith::AddIOp>(op) &&
         op->hasOneUse())
    op = *op->user_begin();
  return op;
}

class Accumulators {
public:
  Accumulators(scf::ForOp loop, const TensorMemoryPlan &plan)
      : b(loop), loop(loop), schedule(getSchedule(loop)), plan(plan),
        width(schedule.tile[1 - getStripAxis(schedule)]) {
    b.setInsertionPointToStart(loop->getParentOfType<KernelOp>().getBody());
    memory = b.make<TensorMemoryOp>(plan.columns);
    pipeline = b.make<PipelineOp>(plan.stages);
  }

  void keepTotals() {
    b.setInsertionPoint(loop);
    Value empty = getFirstColumn(b.make<ProducerAcquireOp>(pipeline));
    for (auto [i, total] : llvm::enumerate(loop.getRegionIterArgs())) {
      for (auto [j, dot] : llvm::enumerate(findAddedDots(total))) {
        b.setInsertionPoint(dot);
        issue(dot, b.add(empty, i * width),
              j > 0 ? b.boolean(true)
                    : b.gt(loop.getInductionVar(), loop.getLowerBound()));
      }
    }

    b.setInsertionPointAfter(loop);
    Value full = handOver();
    // A loop that never runs has written nothing.
    Value hasRun = b.lt(loop.getLowerBound(), loop.getUpperBound());
    SmallVector<Value> totals;
    for (auto [i, initial] : llvm::enumerate(loop.getInitArgs()))
      totals.push_back(b.createOrFold<arith::SelectOp>(
          hasRun, read(b.add(full, i * width), initial.getType()), initial));
    b.setInsertionPoint(loop->getBlock()->getTerminator());
    b.make<ConsumerReleaseOp>(pipeline);

    b.setInsertionPoint(loop);
    b.loop(loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
           [&](Value k) {
             loop.getInductionVar().replaceAllUsesWith(k);
             for (auto [total, initial] :
                  llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs()))
               total.replaceAllUsesWith(initial);
             for (Operation &op : llvm::make_early_inc_range(
                      loop.getBody()->without_terminator()))
               op.moveBefore(b.getBlock(), b.getInsertionPoint());
           });
    replaceOp(loop, totals);
  }

  void promoteEachDot() {
    for (auto dot : llvm::to_vector(loop.getOps<DotOp>())) {
      b.setInsertionPointAfter(findPromotion(dot));
      b.make<ConsumerReleaseOp>(pipeline);
      b.setInsertionPoint(dot);
      Value empty = getFirstColumn(b.make<ProducerAcquireOp>(pipeline));
      issue(dot, empty, b.boolean(false));
      replaceOp(dot, read(handOver(), dot.getType()));
    }
  }

private:
  Value getFirstColumn(Value stage) { return b.mul(stage, plan.stageColumns); }

  Value handOver() {
    b.make<ProducerCommitOp>(pipeline, Value());
    return getFirstColumn(b.make<ConsumerWaitOp>(pipeline));
  }

  /// The instruction reads the stages as they are. That drops any mask on the
  /// end of K, which the scheduler has seen to be needless.
  void issue(DotOp dot, Value column, Value accumulates) {
    SmallVector<Value> sides = {dot.getLhs(), dot.getRhs()}, scales;
    if (schedule.swapOperands)
      std::swap(sides[0], sides[1]);
    for (Value &side : sides) {
      if (auto scaled = side.getDefiningOp<WithScalesOp>()) {
        scales.push_back(findSource<LoadOp>(scaled.getScales()));
        side = scaled.getInput();
      }
      if (auto mask = side.getDefiningOp<MaskOp>())
        side = mask.getInput();
    }
    b.make<Tcgen05DotOp>(dot.getInstruction(), sides[0], sides[1], memory,
                         column, accumulates, scales,
                         scales.empty() ? 0 : plan.firstScaleColumn);
  }

  Value read(Value column, Type type) {
    TileBuffer all{getElementTypeOrSelf(type),
                   {kTensorMemoryLanes, plan.columns}};
    ViewPosition place = all.getPosition(b, memory);
    place.position[kColumn] = column;
    Value tile = b.make<LoadOp>(place, Point{kTensorMemoryLanes, width});
    if (!schedule.swapOperands)
      return tile;
    return b.make<vector::TransposeOp>(tile, ArrayRef<int64_t>{1, 0});
  }

  Emitter b;
  scf::ForOp loop;
  const Schedule &schedule;
  TensorMemoryPlan plan;
  int64_t width;
  Value memory, pipeline;
};

LogicalResult useTensorMemory(KernelOp kernel) {
  SmallVector<DotOp> dots = collect<DotOp>(kernel);
  if (dots.empty() || !usesTcgen05(getSchedule(kernel)))
    return success();
  auto loop = dyn_cast<scf::ForOp>(dots.front()->getParentOp());
  if (!loop || !isa<scf::ForOp>(loop->getParentOp()) ||
      loop != dots.back()->getParentOp() || loop.getNumResults() == 0)
    return kernel.emitOpError("needs one K loop, inside its loop over tiles");
  bool promotes = llvm::any_of(loop.getRegionIterArgs(), [](Value total) {
    return findAddedDots(total).empty();
  });
  TensorMemoryPlan plan(getSchedule(kernel), loop.getNumResults(), promotes,
                        dots.front().getInstruction().getInfo().scaleBlock);
  if (plan.stages == 0)
    return kernel.emitOpError("has accumulators too large for tensor memory");
  Accumulators accumulators(loop, plan);
  if (promotes)
    accumulators.promoteEachDot();
  else
    accumulators.keepTotals();
  return success();
}

struct UseTensorMemory : impl::UseTensorMemoryBase<UseTensorMemory> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), useTensorMemory)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
