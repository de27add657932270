// Turns a kernel's `qgemm.route` into a counting sort with one task for each
// group, and a last one for the entries in none. Tasks share nothing, so there
// are no atomics and the order is stable. Each reads all the ids twice:
//
//   next = the number of entries in earlier groups
//   for each run of rows, one row for each thread:
//     place = next + the entries of this group in earlier threads' rows
//     write this row's entries from there on

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERROUTES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// The threads of a task, which may be several subgroups.
class TaskThreads {
public:
  TaskThreads(Emitter &b, const Subgroup &subgroup, const Schedule &schedule)
      : b(b), subgroup(subgroup),
        subgroups(std::max<int64_t>(
            schedule.warps[kRow] * schedule.warps[kColumn], 1)) {}

  int64_t size() const { return subgroups * subgroup.size(); }
  Value getThread() const {
    return b.add(b.mul(subgroup.getIndexInBlock(b), subgroup.size()),
                 getLane());
  }

  /// The sums of `own` over the earlier threads, and over all.
  std::pair<Value, Value> scan(Value own) const {
    Value before = subgroup.exclusiveSum(b, own), total = subgroup.sum(b, own);
    if (subgroups == 1)
      return {before, total};
    constexpr int64_t kBytes = 4;
    Value totals =
        allocateInKernel(b, kSharedMemory, subgroups * kBytes, kBytes);
    Value lane = getLane(), number = subgroup.getIndexInBlock(b);
    b.when(b.eq(lane, 0), [&] {
      b.make<LLVM::StoreOp>(total, b.advance(totals, b.mul(number, kBytes)));
    });
    subgroup.synchronizeBlock(b);
    Value each = b.make<LLVM::LoadOp>(
        b.getI32Type(),
        b.advance(totals, b.mul(b.rem(lane, subgroups), kBytes)));
    subgroup.synchronizeBlock(b);
    return {
        b.add(before, subgroup.sum(b, b.select(b.lt(lane, number), each, 0))),
        subgroup.sum(b, b.select(b.lt(lane, subgroups), each, 0))};
  }

private:
  Value getLane() const {
    return b.zext(subgroup.getLane(b), b.getIndexType());
  }

  Emitter &b;
  const Subgroup &subgroup;
  int64_t subgroups;
};

class Sorter {
public:
  Sorter(Emitter &b, RouteOp route, const TaskThreads &threads)
      : b(b), route(route), threads(threads), ids(b, route.getIds()),
        groups(getShape(route.getEnds())[kColumn]) {}

  void emitTask(Value task) {
    Value group = b.zext(task, b.getI32Type());
    Value earlier = forEachRow(b.i32(0), [&](Value row, Value sum) {
      return b.add(sum, count(readKeys(row),
                              [&](Value key) { return b.lt(key, group); }));
    });
    Value end =
        forEachRow(threads.scan(earlier).second, [&](Value row, Value next) {
          return placeRow(row, group, next);
        });
    b.when(b.bitAnd(b.eq(threads.getThread(), 0), b.lt(group, groups)),
           [&] { write(route.getEnds(), {b.index(0), task}, end); });
  }

private:
  /// Every thread takes every step, so its row may be past the last.
  Value forEachRow(Value initial, function_ref<Value(Value, Value)> step) {
    Value thread = threads.getThread();
    return b.loop(b.index(0), ids.rows, threads.size(), initial,
                  [&](Value first, ValueRange carried) -> SmallVector<Value> {
                    return {step(b.add(first, thread), carried.front())};
                  })[0];
  }

  /// The task that each entry of a row belongs to. Past the last row, none.
  SmallVector<Value> readKeys(Value row) {
    Value inside = b.min(row, b.sub(ids.rows, 1));
    return llvm::map_to_vector(llvm::seq(ids.columns), [&](int64_t column) {
      Value key =
          b.make<arith::MinUIOp>(ids.read(inside, column), b.i32(groups));
      return b.select(b.lt(row, ids.rows), key, groups + 1);
    });
  }

  Value count(ArrayRef<Value> keys, function_ref<Value(Value)> holds) {
    Value sum = b.i32(0);
    for (Value key : keys)
      sum = b.add(sum, b.zext(holds(key), b.getI32Type()));
    return sum;
  }

  /// Returns where the entries of the next step start.
  Value placeRow(Value row, Value group, Value next) {
    SmallVector<Value> keys = readKeys(row);
    auto isOurs = [&](Value key) { return b.eq(key, group); };
    Value own = count(keys, isOurs), isReal = b.lt(group, groups);
    std::pair<Value, Value> sums = threads.scan(own);
    b.when(b.gt(own, 0), [&] {
      Value place = b.add(next, sums.first);
      for (int64_t column : llvm::seq(ids.columns)) {
        b.when(isOurs(keys[column]), [&] {
          write(route.getRows(), {b.index(0), b.zext(place, b.getIndexType())},
                b.select(isReal, b.zext(row, b.getI32Type()), -1));
          write(route.getPlaces(), {row, b.index(column)},
                b.select(isReal, place, -1));
        });
        place = b.add(place, count(keys[column], isOurs));
      }
    });
    return b.add(next, sums.second);
  }

  /// The ids may change under a kernel, so even a place is checked.
  void write(Value result, Position at, Value number) {
    for (Operation *user : result.getUsers())
      b.make<WriteOp>(
          b.splat(number, 1),
          ViewPosition{
              cast<MaterializeOp>(user).getView().getDefiningOp<ViewOp>(), at},
          Layout());
  }

  Emitter &b;
  RouteOp route;
  const TaskThreads &threads;
  StoredIndices ids;
  int64_t groups;
};

LogicalResult lowerRoute(RouteOp route, const Subgroup &subgroup) {
  auto kernel = dyn_cast<KernelOp>(route->getParentOp());
  if (!kernel || !kernel.getScheduleAttr())
    return route.emitOpError(
        "has no schedule; run qtile-select-schedules first");
  const Schedule &schedule = getSchedule(kernel);
  int64_t tasks = getShape(route.getEnds())[kColumn] + 1;
  Emitter b(kernel);
  if (!schedule.isForGpu()) {
    StoredIndices ids(b, route.getIds());
    kernel.getNanosecondsMutable().assign(b.mul(ids.rows, tasks * ids.columns));
  }
  b.setInsertionPointToEnd(kernel.getBody());
  auto loop = b.make<scf::ForallOp>(
      getAsIndexOpFoldResult(b.getContext(), {0, 0}),
      getAsIndexOpFoldResult(b.getContext(), {tasks, 1}),
      getAsIndexOpFoldResult(b.getContext(), schedule.tile), ValueRange(),
      std::nullopt);
  b.setInsertionPointToStart(loop.getBody());
  TaskThreads threads(b, subgroup, schedule);
  Sorter(b, route, threads).emitTask(loop.getInductionVar(kRow));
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
