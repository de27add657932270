// Writes the code that reads the groups' offsets or counts. A CPU refuses bad
// ones before its first kernel. A GPU cannot, so each is clamped as it is read.

#include "GroupBounds.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERGROUPS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void checkBounds(GroupsOp groups) {
  Emitter b(groups);
  GroupBounds bounds(b, groups);
  b.loop(b.i32(0), bounds.count, 1, b.index(0),
         [&](Value group, ValueRange least) -> SmallVector<Value> {
           Value found = b.sext(bounds.read(group), b.getIndexType());
           require(b, "one of " + groups.getWhat(), found, least.front(),
                   groups.getRows());
           return {groups.getMasked() ? least.front() : found};
         });
}

void lower(Emitter &b, PaddedRowsOp op, const Subgroup &subgroup) {
  GroupBounds bounds(b, op.getGroups());
  Value own = b.loop(
      b.i32(0), bounds.count, subgroup.size(), b.i32(0),
      [&](Value first, ValueRange sum) -> SmallVector<Value> {
        Value group = b.add(first, subgroup.getLane(b));
        return {b.add(sum.front(), bounds.getSpan(group, op.getTile()).tiles)};
      })[0];
  // Unsigned, since offsets that fall can make the sum wrap.
  Value tiles =
      b.make<arith::MinUIOp>(b.zext(subgroup.sum(b, own), b.getIndexType()),
                             b.div(op.getBound(), op.getTile()));
  replaceOp(op, b.mul(tiles, op.getTile()));
}

/// A warp writes 16 bytes from each lane, if the run allows that.
void zeroRun(Emitter &b, const Subgroup &subgroup, Value start, Value bytes,
             unsigned elementBytes) {
  if (subgroup.size() == 1) {
    b.make<LLVM::MemsetOp>(start, b.constant(b.getI8Type(), 0), bytes, false);
    return;
  }
  auto storeEvery = [&](int64_t width) {
    Type word = b.getIntegerType(std::min<int64_t>(width, 4) * 8);
    Value zero =
        b.constant(VectorType::get(llvm::divideCeil(width, 4), word), 0);
    b.loop(b.mul(b.zext(subgroup.getLane(b), bytes.getType()), width), bytes,
           subgroup.size() * width, [&](Value offset) {
             b.make<LLVM::StoreOp>(zero, b.advance(start, offset), width);
           });
  };
  Value address = b.make<LLVM::PtrToIntOp>(bytes.getType(), start);
  b.when(
      b.eq(b.bitAnd(b.bitOr(address, bytes), 15), 0), [&] { storeEvery(16); },
      [&] { storeEvery(elementBytes); });
}

/// The warps of all blocks take rows of storage in turn. On a CPU the host does
/// it, since there may be no tile at all.
void lower(Emitter &b, ZeroUngroupedOp op, const Subgroup &subgroup) {
  auto kernel = cast<KernelOp>(op->getParentOp());
  Type i32 = b.getI32Type(), i64 = b.getI64Type();
  auto widen = [&](Value value) { return b.zext(value, i64); };
  if (subgroup.size() == 1)
    b.setInsertionPoint(kernel);
  auto [own, subgroups] = subgroup.getIndexAndCount(b, kernel);

  GroupBounds bounds(b, op.getGroups());
  auto view = op.getView().getDefiningOp<ViewOp>();
  StackOp stack = getStack(view);
  Value rows = widen(view.getRows()), columns = widen(view.getColumns());
  Value lastEnd = stack ? Value() : widen(bounds.getEnd(bounds.count));
  if (!stack && !op.getColumns())
    own = b.add(own, lastEnd);
  Value lines = stack ? b.mul(rows, widen(bounds.count)) : rows;
  b.loop(own, lines, subgroups, [&](Value line) {
    Value data = view.getData(), row = line, end = lastEnd;
    if (stack) {
      Value group = b.div(line, rows);
      data = b.advance(data, b.mul(group, stack.getEvery()));
      row = b.rem(line, rows);
      end = widen(bounds.getEnd(b.zext(group, i32)));
    }
    Value kept = op.getColumns() ? end : b.select(b.lt(row, end), columns, 0);
    unsigned bytes = view.getBits() / 8;
    data = b.advance(data, b.mul(row, view.getStride()));
    zeroRun(b, subgroup, b.advance(data, b.mul(kept, bytes)),
            b.mul(b.sub(columns, kept), bytes), bytes);
  });
  op.erase();
}

void lower(Emitter &b, StackSliceOp op) {
  auto stack = op.getStack().getDefiningOp<StackOp>();
  replaceOp(op, b.advance(stack, b.mul(b.zext(op.getGroup(), b.getI64Type()),
                                       stack.getEvery())));
}

void lower(Emitter &, StackOp op) { replaceOp(op, op.getData()); }

struct LowerGroups : impl::LowerGroupsBase<LowerGroups> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    const Subgroup &subgroup = target->backend->getSubgroup();

    llvm::SetVector<Operation *> onHost;
    for (auto kernel : collect<KernelOp>(getOperation())) {
      if (kernel.getGroups() && !getSchedule(kernel).isForGpu())
        onHost.insert(kernel.getGroups().getDefiningOp());
      kernel.getGroupsMutable().clear();
    }
    for (Operation *groups : onHost)
      checkBounds(cast<GroupsOp>(groups));
    lowerFindGroups(getOperation(), subgroup);
    lowerEach<PaddedRowsOp, ZeroUngroupedOp>(
        getOperation(), [&](Emitter &b, auto op) {
          // The host is one thread.
          if (op->template getParentOfType<KernelOp>())
            lower(b, op, subgroup);
          else
            lower(b, op, Subgroup());
        });
    lowerEach<StackSliceOp, StackOp>(getOperation(),
                                     [](Emitter &b, auto op) { lower(b, op); });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
