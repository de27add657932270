// Lowers `qtile.find_group`. A search finds a range of groups that holds the
// tile, with one group for each lane of the subgroup, and the lanes then
// examine their groups together. It needs no shared memory and keeps no state
// between tiles, because a large tile leaves no register to spare.

#include "GroupBounds.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Support/Intrinsics.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

/// On a GPU, a warp skips the groups that end too early, `perLane` at a time in
/// each lane.
static SmallVector<Value> skipGroups(Emitter &b, GroupBounds &bounds,
                                     const Subgroup &subgroup, uint64_t tile,
                                     int64_t perLane,
                                     SmallVector<Value> state) {
  int64_t stride = perLane * subgroup.size();
  if (getConstantIntValue(bounds.count).value_or(INT64_MAX) <= stride)
    return state;
  OpBuilder::InsertionGuard guard(b);
  TypeRange types = ValueRange(state).getTypes();
  SmallVector<Location> places(state.size(), b.getLoc());
  auto loop = b.make<scf::WhileOp>(types, state);
  ValueRange now =
      b.createBlock(&loop.getBefore(), {}, types, places)->getArguments();
  Value own = b.add(now[0], subgroup.getLane(b)), tiles = b.i32(0);
  for (int64_t i = 0; i < stride; i += subgroup.size())
    tiles = b.add(tiles, bounds.getSpan(b.add(own, i), tile).tiles);
  Value next = b.add(now[0], stride),
        rest = b.sub(now[1], subgroup.sum(b, tiles));
  Value skips = b.bitAnd(b.lt(next, bounds.count), b.gt(rest, -1));
  b.make<scf::ConditionOp>(skips, ValueRange{b.select(skips, next, now[0]),
                                             b.select(skips, rest, now[1])});
  b.make<scf::YieldOp>(
      b.createBlock(&loop.getAfter(), {}, types, places)->getArguments());
  return loop.getResults();
}

/// Has the host list the tiles before each group, ahead of the kernel.
static void fillTable(FindGroupOp op, Value table) {
  Emitter b(op->getParentOfType<KernelOp>());
  GroupBounds bounds(b, op.getGroups());
  b.loop(b.i32(0), bounds.count, 1, b.i32(0),
         [&](Value group, ValueRange before) -> SmallVector<Value> {
           b.make<LLVM::StoreOp>(before.front(),
                                 b.advance(table, b.mul(group, 4)));
           return {b.add(before.front(),
                         bounds.getSpan(group, op.getTile()).tiles)};
         });
}

/// On a CPU, a task bisects that table, for the last group that starts in time.
static SmallVector<Value> bisect(Emitter &b, GroupBounds &bounds, Value table,
                                 Value wanted) {
  auto countTilesBefore = [&](Value group) -> Value {
    return b.make<LLVM::LoadOp>(b.getI32Type(),
                                b.advance(table, b.mul(group, 4)));
  };
  Value group = b.i32(0), last = b.sub(bounds.count, 1);
  int64_t most = std::clamp<int64_t>(
      getConstantIntValue(bounds.count).value_or(kMaxGroups), 1, kMaxGroups);
  for (auto step = static_cast<int64_t>(llvm::PowerOf2Ceil(most) / 2); step > 0;
       step /= 2) {
    Value next = b.min(b.add(group, step), last);
    group = b.select(b.le(countTilesBefore(next), wanted), next, group);
  }
  return {group, b.sub(wanted, countTilesBefore(group))};
}

/// A CPU's kernels run one after another, so they share the function's table.
static void lower(Emitter &b, FindGroupOp op, const Subgroup &subgroup,
                  Value &table) {
  GroupBounds bounds(b, op.getGroups());
  uint64_t tile = op.getTile();
  Value wanted = b.zext(b.div(op.getPaddedRow(), tile), b.getI32Type());
  SmallVector<Value> state;
  if (subgroup.size() > 1) {
    // Each iteration waits for memory, so thousands of groups need long
    // strides.
    state = {b.i32(0), wanted};
    for (int64_t perLane : {16, 1})
      state = skipGroups(b, bounds, subgroup, tile, perLane, state);
  } else {
    if (!table) {
      Emitter host(op->getParentOfType<KernelOp>());
      table = allocateLocal(
          host, LLVM::LLVMArrayType::get(b.getI32Type(), kMaxGroups));
    }
    fillTable(op, table);
    state = bisect(b, bounds, table, wanted);
  }

  Value group = b.add(state[0], subgroup.getLane(b));
  GroupBounds::Span span = bounds.getSpan(group, tile);
  Value within = b.sub(state[1], subgroup.exclusiveSum(b, span.tiles));
  Value isOwner = b.bitAnd(b.gt(within, -1), b.lt(within, span.tiles));
  auto share = [&](Value own) {
    return b.zext(subgroup.max(b, b.select(isOwner, own, 0)), b.getIndexType());
  };
  replaceOp(op, {share(group), share(b.add(span.begin, b.mul(within, tile))),
                 share(span.end)});
}

void tile::lowerFindGroups(Operation *root, const Subgroup &subgroup) {
  DenseMap<Operation *, Value> tables;
  lowerEach<FindGroupOp>(root, [&](Emitter &b, FindGroupOp op) {
    lower(b, op, subgroup, tables[op->getParentOfType<func::FuncOp>()]);
  });
}
