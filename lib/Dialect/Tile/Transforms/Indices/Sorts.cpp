#include "Sorts.h"

#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

Route::Route(Emitter &b, RouteOp op)
    : ids(b, op.getIds()), groups(getShape(op.getEnds())[kColumn]), b(b),
      op(op) {}

SmallVector<Value> Route::readKeys(Value row) const {
  return llvm::map_to_vector(llvm::seq(ids.columns), [&](int64_t i) -> Value {
    return b.make<arith::MinUIOp>(ids.read(row, i), b.i32(groups));
  });
}

void Route::writeEnd(Value group, Value end) const {
  write(op.getEnds(), {b.index(0), b.zext(group, b.getIndexType())}, end);
}

void Route::writeEntry(Position entry, Value key, Value place) const {
  Value isReal = b.lt(key, groups);
  write(op.getRows(), {b.index(0), b.zext(place, b.getIndexType())},
        b.select(isReal, b.zext(entry[kRow], b.getI32Type()), -1));
  write(op.getPlaces(), entry, b.select(isReal, place, -1));
}

/// The ids may change under a kernel, so even a place is checked.
void Route::write(Value result, Position at, Value number) const {
  for (Operation *user : result.getUsers())
    b.make<WriteOp>(
        b.splat(number, 1),
        ViewPosition{
            cast<MaterializeOp>(user).getView().getDefiningOp<ViewOp>(), at},
        Layout());
}

TaskThreads::TaskThreads(Emitter &b, const Subgroup &subgroup,
                         const Schedule &schedule)
    : b(b), subgroup(subgroup),
      subgroups(std::max<int64_t>(
          schedule.warps[kRow] * schedule.warps[kColumn], 1)) {}

Value TaskThreads::getLane() const {
  return b.zext(subgroup.getLane(b), b.getIndexType());
}

Value TaskThreads::getThread() const {
  return b.add(b.mul(subgroup.getIndexInBlock(b), subgroup.size()), getLane());
}

std::pair<Value, Value> TaskThreads::scan(Value own) const {
  Value before = subgroup.exclusiveSum(b, own), total = subgroup.sum(b, own);
  if (subgroups == 1)
    return {before, total};
  constexpr int64_t kBytes = 4;
  Value totals = allocateInKernel(b, kSharedMemory, subgroups * kBytes, kBytes);
  Value lane = getLane(), number = subgroup.getIndexInBlock(b);
  b.when(b.eq(lane, 0), [&] {
    b.make<LLVM::StoreOp>(total, b.advance(totals, b.mul(number, kBytes)));
  });
  subgroup.synchronizeBlock(b);
  Value each = b.make<LLVM::LoadOp>(
      b.getI32Type(), b.advance(totals, b.mul(b.rem(lane, subgroups), kBytes)));
  subgroup.synchronizeBlock(b);
  return {b.add(before, subgroup.sum(b, b.select(b.lt(lane, number), each, 0))),
          subgroup.sum(b, b.select(b.lt(lane, subgroups), each, 0))};
}

/// Takes the rows `step` at a time, and carries a sum.
static Value sumOverRows(Emitter &b, const Route &route, int64_t step,
                         Value initial,
                         function_ref<Value(Value, Value)> body) {
  return b.loop(b.index(0), route.ids.rows, step, initial,
                [&](Value first, ValueRange carried) -> SmallVector<Value> {
                  return {body(first, carried.front())};
                })[0];
}

static Value count(Emitter &b, ArrayRef<Value> keys,
                   function_ref<Value(Value)> holds) {
  Value sum = b.i32(0);
  for (Value key : keys)
    sum = b.add(sum, b.zext(holds(key), b.getI32Type()));
  return sum;
}

void tile::emitCountingSort(Emitter &b, const Route &route,
                            const TaskThreads &threads, Value task) {
  Value group = b.zext(task, b.getI32Type()), thread = threads.getThread();
  // Every thread takes every step. Past the last row, the keys are no task's.
  auto readKeys = [&](Value row) {
    Value rows = route.ids.rows;
    SmallVector<Value> keys = route.readKeys(b.min(row, b.sub(rows, 1)));
    for (Value &key : keys)
      key = b.select(b.lt(row, rows), key, route.groups + 1);
    return keys;
  };
  auto countEarlier = [&](Value first, Value sum) {
    return b.add(sum, count(b, readKeys(b.add(first, thread)),
                            [&](Value key) { return b.lt(key, group); }));
  };
  auto isOurs = [&](Value key) { return b.eq(key, group); };
  auto placeOurs = [&](Value first, Value next) {
    Value row = b.add(first, thread);
    SmallVector<Value> keys = readKeys(row);
    Value own = count(b, keys, isOurs);
    std::pair<Value, Value> sums = threads.scan(own);
    b.when(b.gt(own, 0), [&] {
      Value place = b.add(next, sums.first);
      for (int64_t column : llvm::seq(route.ids.columns)) {
        b.when(isOurs(keys[column]),
               [&] { route.writeEntry({row, b.index(column)}, group, place); });
        place = b.add(place, count(b, keys[column], isOurs));
      }
    });
    return b.add(next, sums.second);
  };
  Value earlier = sumOverRows(b, route, threads.size(), b.i32(0), countEarlier);
  Value end = sumOverRows(b, route, threads.size(),
                          threads.scan(earlier).second, placeOurs);
  b.when(b.bitAnd(b.eq(thread, 0), b.lt(group, route.groups)),
         [&] { route.writeEnd(group, end); });
}

void tile::emitRankSort(Emitter &b, const Route &route, Value task) {
  Type i32 = b.getI32Type();
  int64_t columns = route.ids.columns;
  Value number = b.zext(task, i32), entries = b.zext(route.countEntries(), i32);
  Value isEntry = b.lt(number, entries);
  Position entry = {b.div(task, columns), b.rem(task, columns)};
  // A group's end is where an entry with its key would go if it came last.
  Value own = b.choose(
      isEntry, i32,
      [&] {
        Value key;
        for (auto [column, each] : llvm::enumerate(route.readKeys(entry[kRow])))
          key = key ? b.select(b.eq(entry[kColumn], column), each, key) : each;
        return key;
      },
      [&] { return b.sub(number, entries); });
  Value next = b.add(own, 1);
  Value rank = sumOverRows(b, route, 1, b.i32(0), [&](Value row, Value sum) {
    Value earlier = b.sub(number, b.mul(b.zext(row, i32), columns));
    for (auto [column, key] : llvm::enumerate(route.readKeys(row)))
      sum = b.add(
          sum,
          b.zext(b.lt(key, b.select(b.gt(earlier, column), next, own)), i32));
    return sum;
  });
  b.when(
      isEntry, [&] { route.writeEntry(entry, own, rank); },
      [&] { route.writeEnd(own, rank); });
}
