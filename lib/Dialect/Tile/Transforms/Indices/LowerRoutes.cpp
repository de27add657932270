// Turns a kernel's `qgemm.route` into a loop over tasks that each write their
// own part of the results. Tasks share nothing, so there are no atomics and the
// order is stable. The schedule decides between the two sorts of Sorts.h.

#include "Sorts.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERROUTES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

LogicalResult lowerRoute(RouteOp op, const Subgroup &subgroup) {
  auto kernel = dyn_cast<KernelOp>(op->getParentOp());
  if (!kernel || !kernel.getScheduleAttr())
    return op.emitOpError("has no schedule; run qtile-select-schedules first");
  const Schedule &schedule = getSchedule(kernel);
  Emitter b(kernel);
  Route route(b, op);
  bool isByRank = schedule.tile[kRow] > 1;
  Value tasks = isByRank ? b.add(route.countEntries(), route.groups)
                         : b.index(route.groups + 1);
  if (!schedule.isForGpu())
    kernel.getNanosecondsMutable().assign(b.mul(route.countEntries(), tasks));

  b.setInsertionPointToEnd(kernel.getBody());
  auto loop = b.make<scf::ForallOp>(
      getAsIndexOpFoldResult(b.getContext(), {0, 0}),
      ArrayRef<OpFoldResult>{tasks, b.getIndexAttr(1)},
      getAsIndexOpFoldResult(b.getContext(), schedule.tile), ValueRange(),
      std::nullopt);
  b.setInsertionPointToStart(loop.getBody());
  TaskThreads threads(b, subgroup, schedule);
  Value first = loop.getInductionVar(kRow);
  if (isByRank) {
    Value own = b.add(first, threads.getThread());
    b.when(b.lt(own, tasks), [&] { emitRankSort(b, route, own); });
  } else {
    emitCountingSort(b, route, threads, first);
  }
  for (auto output : collect<MaterializeOp>(kernel))
    output.erase();
  eraseDeadOps(kernel);
  return success();
}

struct LowerRoutes : impl::LowerRoutesBase<LowerRoutes> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target || failed(rewriteEach<RouteOp>(getOperation(), [&](RouteOp op) {
          return lowerRoute(op, target->backend->getSubgroup());
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
