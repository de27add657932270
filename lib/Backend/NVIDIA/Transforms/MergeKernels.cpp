// With few rows, a launch takes longer than the work. So where a kernel's tasks
// all fit in one block of the short scan after it, each block of that runs them
// first. Their results still go through global memory, and every block writes
// the same bytes. Whether they fit depends on the call:
//
//   kernel tasks %n { A }           if !(few_rows && %n <= room)
//   if few_rows                       kernel tasks %n { A }
//     kernel { B }           =>     if few_rows
//                                     kernel { if %n <= room { A; barrier }; B
//                                     }

#include "../Schedule/Rows.h"
#include "DependentLaunch.h"
#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_MERGEKERNELS
#include "Passes.h.inc"

namespace {

/// The kernel that always runs just before `op`, or null.
KernelOp findPrevious(Operation *op) {
  while ((op = op->getPrevNode()))
    if (!collect<KernelOp>(op).empty())
      return dyn_cast<KernelOp>(op);
  return nullptr;
}

/// Whether its code needs nothing of its block but a task and some threads.
bool mayMove(KernelOp kernel) {
  llvm::SetVector<Value> used;
  getUsedValuesDefinedAbove(kernel.getRegion(), used);
  if (!kernel.getScheduleAttr())
    return false;
  const Schedule &schedule = getSchedule(kernel);
  return kernel.getTasks() && !schedule.isMatmul() && !schedule.persistent &&
         !kernel.getGroups() && collect<NVVM::Barrier0Op>(kernel).empty() &&
         llvm::none_of(used, countProblems) &&
         !countProblems(kernel.getTasks());
}

/// The tasks of `first` that fit side by side in that many threads.
int64_t countRoom(KernelOp first, int64_t threads) {
  int64_t room = threads / countBlockThreads(first);
  // Tasks would share their barrier and their shared memory.
  return collect<AllocOp>(first).empty() ? room : std::min<int64_t>(room, 1);
}

/// Has as many threads as `first` has in a block run each of its tasks.
void emitTasks(Emitter &b, KernelOp first, KernelOp second) {
  Value thread =
      b.zext(b.make<NVVM::ThreadIdXOp>(b.getI32Type()), b.getIndexType());
  Value task = b.div(thread, countBlockThreads(first));
  b.when(b.lt(task, first.getTasks()), [&] {
    IRMapping mapping;
    for (Operation &op : *first.getBody()) {
      if (isa<TaskRangeOp>(op))
        mapping.map(op.getResults(),
                    ValueRange{task, b.add(task, 1), b.index(1)});
      else if (isa<AllocOp>(op))
        OpBuilder::atBlockBegin(second.getBody()).clone(op, mapping);
      else
        b.clone(op, mapping);
    }
  });
}

void mergeWithPrevious(KernelOp second) {
  auto branch = dyn_cast<scf::IfOp>(second->getParentOp());
  if (!second.getScheduleAttr() || !isShortScan(getSchedule(second)) ||
      (branch && (second->getBlock() != branch.thenBlock() ||
                  collect<KernelOp>(branch).front() != second)))
    return;
  Operation *place = branch ? branch : second;
  KernelOp first = findPrevious(place);
  if (!first || !mayMove(first))
    return;
  int64_t room = countRoom(first, countBlockThreads(second));
  if (room == 0)
    return;

  Emitter b(place);
  Value isMerged = b.le(first.getTasks(), room);
  if (branch)
    isMerged = b.bitAnd(isMerged, branch.getCondition());
  b.when(b.bitXor(isMerged, 1), [&] { b.clone(*first); });

  // The first kernel brings its own wait, after what it does ahead of that.
  b.setInsertionPointToStart(second.getBody());
  if (Operation *wait = findWait(*second.getBody()))
    b.setInsertionPoint(wait);
  b.when(b.le(first.getTasks(), room), [&] {
    emitTasks(b, first, second);
    getWarp().synchronizeBlock(b);
  });
  second.addToReport("starts_with",
                     "the kernel before it, if that has at most " +
                         Twine(room) + " tiles");
  first.erase();
}

struct MergeKernels : impl::MergeKernelsBase<MergeKernels> {
  void runOnOperation() override {
    // Each erases only a kernel that has been visited.
    llvm::for_each(collect<KernelOp>(getOperation()), mergeWithPrevious);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
