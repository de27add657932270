#include "Destinations.h"

#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

LogicalResult Destinations::addResult(Value tensor, ViewOp view,
                                      Location location) {
  bool isFirst = views.try_emplace(tensor, view).second;
  if (getStack(view) && !(isFirst && tensor.getDefiningOp()))
    return emitError(location, "a result of rank 3 must come from "
                               "qgemm.grouped, and be returned once");
  return success();
}

LogicalResult Destinations::addLeave(GroupExitOp leave) {
  ViewOp view = get(leave);
  views[leave] = view;
  // An empty buffer may have the next one's address.
  if (llvm::none_of(view.getSizes(),
                    [](Value size) { return isZeroInteger(size); }))
    leaves[view.getData()] = leave;
  bool isOwn = findGroups(leave.getInput()) &&
               views.try_emplace(leave.getInput(), view).second;
  if (!isOwn && leave.getColumns())
    return emitError(leave.getLoc(),
                     "the results in `columns` of qgemm.grouped must differ, "
                     "and be computed from the region's operands");
  return success();
}

ViewOp Destinations::get(Value tensor) {
  ViewOp view = views.lookup(tensor);
  return view ? view : allocate(tensor);
}

ViewOp Destinations::allocate(Value tensor) {
  SmallVector<ViewOp> each(countProblems(tensor));
  if (each.empty())
    return memory.allocate(tensor);
  for (Operation *user : tensor.getUsers())
    if (auto one = dyn_cast<BatchExtractOp>(user); one && views.contains(one))
      each[one.getProblem()] = views[one];
  for (auto [problem, view] : llvm::enumerate(each))
    view = view ? view : memory.allocate(tensor, problem);
  return memory.viewChoice(each, tensor);
}

/// Work on ragged rows that is the same for every group, and is not a
/// result of the region, may as well be done for all rows.
void Destinations::assignGroups(Emitter &b, KernelOp kernel, Value output,
                                ViewOp view) {
  GroupExitOp leave = leaves.lookup(view.getData());
  bool readsStack = llvm::any_of(kernel.getOps<AsTensorOp>(), [](Value read) {
    return getStack(getViewOf(read));
  });
  if (leave)
    kernel.getGroupsMutable().assign(leave.getGroups());
  else if (GroupsOp groups = findGroups(output);
           groups && (readsStack || getStack(view)))
    kernel.getGroupsMutable().assign(groups);
  if (leave && leave.getClears())
    b.make<ZeroUngroupedOp>(leave.getGroups(), views[leave],
                            leave.getColumns());
}
