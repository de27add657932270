// Stream-K. A kernel's tasks become whole tiles, and then the parts of the last
// wave's tiles, as Runtime/StreamK.h lays them out. The host plans that for
// each call.
//
//   scf.for %tile = tasks {            scf.for %task = tasks {
//     %a, %b = stream_k_range            %tile, %part, %a, %b = from %task
//     %acc = scf.for %k = %a to %b  =>   %acc = scf.for %k = %a to %b
//     qtile.split_k_reduce %acc          scf.if is cut { write or add up %acc }
//
// It runs after qtile-expand-batches, so that the products of one launch have
// one last wave.

#include "../Schedule/Block.h"
#include "Passes.h"
#include "StreamKReduction.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/StreamK.h"
#include "qgemm/Support/IndexAnalysis.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERSTREAMK
#include "Passes.h.inc"

namespace {

struct Task {
  /// An empty task has no steps, and finishes no tile.
  Value isWhole, isEmpty;
  /// Its tile's number among all, and among those that are cut.
  Value tile, cutTile;
  Value part;
};

class StreamKLowering {
public:
  StreamKLowering(KernelOp kernel, TaskRangeOp range, const StreamKPlan &plan)
      : kernel(kernel), range(range), plan(plan), b(kernel),
        schedule(getSchedule(kernel)),
        wholeTiles(b.sub(kernel.getTasks(), plan.cutTiles)),
        divisor(b.max(plan.cutTiles, 1)) {}

  void run() {
    kernel.getTasksMutable().assign(plan.tasks);
    b.setInsertionPointAfter(range);
    renumber(range.getFirst());
    for (auto loop : collect<scf::ForOp>(kernel)) {
      if (!isTaskLoop(loop))
        continue;
      b.setInsertionPointToStart(loop.getBody());
      renumber(loop.getInductionVar());
    }
    lowerEach<StreamKRangeOp, SplitKReduceOp>(
        kernel, [&](Emitter &here, auto op) { lower(here, op); });
  }

private:
  bool isTaskLoop(Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    return loop && loop.getStep() == range.getStep();
  }

  /// What took a task's number for its tile's now gets the tile's.
  void renumber(Value number) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(number.getUses()));
    Task task = tasks[number] = locate(number);
    for (OpOperand *use : uses)
      if (!isTaskLoop(use->getOwner()))
        use->set(task.tile);
  }

  Task locate(Value number) {
    Value isWhole = b.lt(number, wholeTiles);
    Value rest = b.max(b.sub(number, wholeTiles), 0);
    Value round = b.div(rest, schedule.streamK),
          block = b.rem(rest, schedule.streamK);
    Value isHead = b.lt(block, plan.cutTiles);
    // The parts are numbered tile by tile: all heads, all first tails, and so
    // on.
    Value index =
        b.select(isHead, block, b.sub(rest, b.mul(round, plan.cutTiles)));
    Value cutTile = b.rem(index, divisor);
    return {isWhole, b.bitAnd(isHead, b.gt(round, 0)),
            b.select(isWhole, number, b.add(wholeTiles, cutTile)), cutTile,
            b.div(index, divisor)};
  }

  const Task &getTask(Operation *op) {
    while (op != kernel && !isTaskLoop(op))
      op = op->getParentOp();
    return tasks[op == kernel ? Value(range.getFirst())
                              : cast<scf::ForOp>(op).getInductionVar()];
  }

  void lower(Emitter &here, StreamKRangeOp op) {
    const Task &task = getTask(op);
    Value later = here.sub(here.sub(plan.parts, 1), task.part);
    Value end = here.sub(op.getSteps(), here.mul(later, plan.tailSteps));
    SmallVector<Value> bounds = {
        here.select(here.gt(task.part, 0), here.sub(end, plan.tailSteps), 0),
        here.select(task.isWhole, op.getSteps(),
                    here.select(task.isEmpty, 0, end))};
    // The mask changes nothing. But LLVM can then drop the unrolled loop's
    // remainder, and know each step's stage.
    if (isMultipleOf(op.getSteps(), runtime::kTailGranule))
      for (Value &bound : bounds)
        bound = here.bitAnd(bound, -runtime::kTailGranule);
    replaceOp(op, bounds);
  }

  void lower(Emitter &here, SplitKReduceOp op) {
    const Task &task = getTask(op);
    Value own = here.concat(llvm::to_vector(op.getParts()));
    auto branch = here.make<scf::IfOp>(
        TypeRange{here.getI1Type(), own.getType()},
        here.bitOr(task.isWhole, task.isEmpty), /*withElseRegion=*/true);
    here.setInsertionPointToStart(branch.thenBlock());
    here.make<scf::YieldOp>(ValueRange{task.isWhole, own});
    here.setInsertionPointToStart(branch.elseBlock());
    auto [isLast, total] = reduceThroughWorkspace(
        here, plan, getComputeThreads(schedule) / kWarpSize, task.cutTile,
        task.part, own);
    here.make<scf::YieldOp>(ValueRange{isLast, total});

    here.setInsertionPoint(op);
    SmallVector<Value> results = {branch.getResult(0)};
    int64_t length = getLength(op.getParts().front());
    for (int64_t first = 0; first < getLength(own); first += length)
      results.push_back(here.slice(branch.getResult(1), first, length));
    replaceOp(op, results);
  }

  KernelOp kernel;
  TaskRangeOp range;
  StreamKPlan plan;
  Emitter b;
  const Schedule &schedule;
  Value wholeTiles, divisor;
  /// By the value that numbers them.
  DenseMap<Value, Task> tasks;
};

LogicalResult lowerStreamK(FunctionOpInterface function) {
  std::optional<StreamKWorkspace> workspace;
  return rewriteEach<KernelOp>(function, [&](KernelOp kernel) -> LogicalResult {
    auto steps = collect<StreamKRangeOp>(kernel);
    if (steps.empty())
      return success();
    auto memory = collect<WorkspaceOp>(function);
    auto ranges = collect<TaskRangeOp>(kernel);
    auto sums = collect<SplitKReduceOp>(kernel);
    if (memory.size() != 1 || ranges.size() != 1 || sums.size() != 1 ||
        !kernel.getTasks() || !getSchedule(kernel).streamK ||
        isTile(sums.front().getParts().front()))
      return kernel.emitOpError(
          "needs a workspace, tasks, stream_k and one reduction of fragments; "
          "run qnvidia-split-k and qnvidia-distribute first");
    if (!workspace)
      workspace.emplace(memory.front());
    ValueRange parts = sums.front().getParts();
    StreamKPlan plan =
        workspace->plan(kernel, steps.front().getSteps(),
                        std::ssize(parts) * getLength(parts.front()) * 4 *
                            getComputeThreads(getSchedule(kernel)));
    StreamKLowering(kernel, ranges.front(), plan).run();
    return success();
  });
}

struct LowerStreamK : impl::LowerStreamKBase<LowerStreamK> {
  void runOnOperation() override {
    if (collect<StreamKRangeOp>(getOperation()).empty())
      return;
    if (failed(rewriteEach<FunctionOpInterface>(getOperation(), lowerStreamK)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
