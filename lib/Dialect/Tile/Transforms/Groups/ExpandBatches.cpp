// Repeats for each problem of a batch the host code that differs between them:
// checks, sizes and copy descriptors. A kernel stays one launch. Its tasks are
// those of every problem in turn, and each starts by fetching its problem's
// values from the kernel's arguments.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_EXPANDBATCHES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Whether it is a loop on the host that only checks what it reads.
bool isCheckingLoop(Operation *op) {
  return isa<scf::ForOp>(op) && op->getNumResults() == 0 &&
         collect<KernelOp>(op).empty();
}

class Expander {
public:
  LogicalResult run(Operation *root) {
    SmallVector<Operation *> ops;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      return isa<KernelOp>(op) || isCheckingLoop(op) ? WalkResult::skip()
                                                     : WalkResult::advance();
    });
    if (llvm::any_of(ops, [&](Operation *op) { return failed(expand(op)); }))
      return failure();
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    return success();
  }

private:
  Value in(size_t problem, Value value) const {
    auto found = instances.find(value);
    return found == instances.end() ? value : found->second[problem];
  }
  size_t count(ValueRange values) const {
    for (Value value : values)
      if (auto found = instances.find(value); found != instances.end())
        return found->second.size();
    return 0;
  }

  LogicalResult expand(Operation *op) {
    Emitter b(op);
    llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
    if (isCheckingLoop(op))
      getUsedValuesDefinedAbove(op->getRegions(), used);
    size_t problems = count(used.getArrayRef());
    if (auto kernel = dyn_cast<KernelOp>(op))
      return expandKernel(b, kernel);
    if (auto choice = dyn_cast<BatchSelectOp>(op)) {
      instances[choice] = llvm::to_vector(choice.getInputs());
    } else if (auto one = dyn_cast<BatchExtractOp>(op)) {
      one.replaceAllUsesWith(in(one.getProblem(), one.getInput()));
    } else if (problems == 0) {
      return success();
    } else if (auto branch = dyn_cast<scf::IfOp>(op);
               branch && op->getNumResults() == 0) {
      // A schedule must suit every problem.
      Value holds = b.boolean(true);
      for (size_t problem : llvm::seq(problems))
        holds = b.bitAnd(in(problem, branch.getCondition()), holds);
      branch.getConditionMutable().set(holds);
      return success();
    } else if (op->getNumRegions() != 0 && !isCheckingLoop(op)) {
      return op->emitOpError("cannot be repeated for each problem");
    } else {
      for (size_t problem : llvm::seq(problems))
        repeat(b, op, problem);
    }
    replaced.push_back(op);
    return success();
  }

  void repeat(Emitter &b, Operation *op, size_t problem) {
    Operation *copy = b.clone(*op);
    copy->walk([&](Operation *inner) {
      for (OpOperand &operand : inner->getOpOperands())
        operand.set(in(problem, operand.get()));
      if (auto check = dyn_cast<RequireOp>(inner))
        check.setWhat(
            ("in problem " + Twine(problem) + ", " + check.getWhat()).str());
    });
    for (auto [each, own] : llvm::zip(op->getResults(), copy->getResults()))
      instances[each].push_back(own);
  }

  /// For `task`: its number within its problem, and then each of `captures`.
  SmallVector<Value> fetch(Emitter &b, Value task, ValueRange firstTasks,
                           ValueRange captures) const {
    Value problem = b.index(0);
    for (Value first : firstTasks.drop_front())
      problem = b.add(problem, b.zext(b.le(first, task), b.getIndexType()));
    SmallVector<Type> types = {b.getIndexType()};
    llvm::append_range(types, captures.getTypes());
    auto cases = llvm::to_vector(llvm::seq<int64_t>(1, std::ssize(firstTasks)));
    auto values =
        b.make<scf::IndexSwitchOp>(types, problem, cases, cases.size());
    // The default region comes first.
    for (auto [number, region] : llvm::enumerate(values->getRegions())) {
      OpBuilder::InsertionGuard guard(b);
      b.createBlock(&region);
      SmallVector<Value> own = {firstTasks[number]};
      for (Value capture : captures)
        own.push_back(in(number, capture));
      b.make<scf::YieldOp>(own);
    }
    SmallVector<Value> fetched(values.getResults());
    fetched.front() = b.sub(task, fetched.front());
    return fetched;
  }

  LogicalResult expandKernel(Emitter &b, KernelOp kernel) {
    llvm::SetVector<Value> used;
    getUsedValuesDefinedAbove(kernel.getRegion(), used);
    auto captures = llvm::filter_to_vector(
        used, [&](Value value) { return instances.contains(value); });
    size_t problems = std::max(count(captures), count(kernel->getOperands()));
    if (problems == 0)
      return success();
    auto ranges = collect<TaskRangeOp>(kernel);
    if (!kernel.getTasks() || ranges.size() != 1)
      return kernel.emitOpError(
          "needs one range; run qtile-rasterize-tiles first");

    SmallVector<Value> firstTasks;
    Value tasks = b.index(0), time = b.index(0);
    for (size_t problem : llvm::seq(problems)) {
      firstTasks.push_back(tasks);
      tasks = b.add(tasks, in(problem, kernel.getTasks()));
      if (kernel.getNanoseconds())
        time = b.add(time, in(problem, kernel.getNanoseconds()));
    }
    kernel.getTasksMutable().assign(tasks);
    if (kernel.getNanoseconds())
      kernel.getNanosecondsMutable().assign(time);
    kernel.addToReport("problems", b.getI64IntegerAttr(std::ssize(firstTasks)));

    auto enterProblem = [&](Region &scope, Value task) {
      auto uses = llvm::to_vector(llvm::make_pointer_range(task.getUses()));
      SmallVector<Value> fetched = fetch(b, task, firstTasks, captures);
      for (OpOperand *use : uses)
        if (!isTaskLoop(*use))
          use->set(fetched.front());
      for (auto [capture, own] : llvm::zip(captures, llvm::drop_begin(fetched)))
        replaceAllUsesInRegionWith(capture, own, scope);
    };
    TaskRangeOp range = ranges.front();
    for (auto loop : collect<scf::ForOp>(kernel)) {
      if (loop.getLowerBound() != range.getFirst())
        continue;
      b.setInsertionPointToStart(loop.getBody());
      enterProblem(loop.getRegion(), loop.getInductionVar());
    }
    // What comes before the loops, such as a prefetch, is for the first task.
    range->moveBefore(&kernel.getBody()->front());
    b.setInsertionPointAfter(range);
    enterProblem(kernel.getRegion(), range.getFirst());
    // Fetching branches, and LLVM keeps a variable in registers only if it is
    // allocated before the first branch.
    for (auto variable : llvm::to_vector(kernel.getOps<LLVM::AllocaOp>())) {
      b.setInsertionPoint(range);
      variable.getArraySizeMutable().assign(
          b.clone(*variable.getArraySize().getDefiningOp())->getResult(0));
      variable->moveBefore(range);
    }
    return success();
  }

  static bool isTaskLoop(OpOperand &use) {
    return isa<scf::ForOp>(use.getOwner()) && use.getOperandNumber() == 0 &&
           use.get().getDefiningOp<TaskRangeOp>();
  }

  /// What each value that differs between the problems is in each of them.
  DenseMap<Value, SmallVector<Value>> instances;
  SmallVector<Operation *> replaced;
};

struct ExpandBatches : impl::ExpandBatchesBase<ExpandBatches> {
  void runOnOperation() override {
    if (failed(Expander().run(getOperation())))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
