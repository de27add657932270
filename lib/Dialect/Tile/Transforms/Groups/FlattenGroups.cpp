// Makes a grouped kernel's loop run over padded rows, so that no tile spans two
// groups. The loop's body stays the dense one. A load may run on into the next
// group's rows, since a row of the result needs only its own; a store may not.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_FLATTENGROUPS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// The most padded rows that any valid offsets or counts give.
Value boundPaddedRows(Emitter &b, GroupsOp groups, int64_t tile) {
  Value rows = groups.getRows(), count = groups.getCount();
  if (groups.getMasked())
    return b.mul(b.roundUp(rows, tile), count);
  Value tiles = b.div(b.add(rows, b.mul(count, tile - 1)), tile);
  return b.mul(b.min(tiles, rows), tile);
}

/// Gives an access its group's member of a stack, and a store its group's end.
/// Accesses that shared a view still do, so that one copy can serve them.
template <typename Access>
void narrowView(Emitter &b, Access access, FindGroupOp place,
                DenseMap<Value, ViewOp> &narrowed) {
  ViewOp view = access.getPosition().view;
  if (view.getScratch())
    return;
  // A group starts and ends on any row.
  if (access.getRow() == place.getRow())
    access.setRowsInBounds(false);
  StackOp stack = getStack(view);
  constexpr bool kIsStore = std::is_same_v<Access, StoreOp>;
  if (!stack && !kIsStore)
    return;
  ViewOp &own = narrowed[view];
  if (!own) {
    OpBuilder::InsertionGuard guard(b);
    if (place->getBlock() == view->getBlock())
      b.setInsertionPointAfter(view);
    Value data =
        stack ? b.make<StackSliceOp>(stack.getType(), stack, place.getGroup())
              : view.getData();
    own = cast<ViewOp>(b.clone(*view));
    own.getDataMutable().set(data);
    if (kIsStore)
      own.getRowsMutable().set(place.getEnd());
  }
  access.getViewMutable().set(own);
}

LogicalResult flattenGroups(scf::ForallOp tiles) {
  auto kernel = dyn_cast<KernelOp>(tiles->getParentOp());
  if (!kernel || !kernel.getGroups())
    return success();
  auto groups = kernel.getGroups().getDefiningOp<GroupsOp>();
  if (!groups || ShapedType::isDynamic(tiles.getStaticStep()[kRow]))
    return kernel.emitOpError("needs qtile.groups, and tiles of a fixed size");
  int64_t tile = tiles.getStaticStep()[kRow];

  Emitter b(kernel);
  Value bound = boundPaddedRows(b, groups, tile);
  // Only a CPU's host can read the bounds.
  if (getSchedule(kernel).isForGpu())
    b.setInsertionPoint(tiles);
  Value rows = b.make<PaddedRowsOp>(groups, tile, bound);
  if (Value time = kernel.getNanoseconds(); time && groups.getMasked())
    kernel.getNanosecondsMutable().assign(
        b.mul(time, b.max(b.div(rows, b.max(groups.getRows(), 1)), 1)));
  kernel.addToReport("groups", groups.getMasked() ? "masked" : "ragged");

  SmallVector<OpFoldResult> ends = tiles.getMixedUpperBound();
  ends[kRow] = rows;
  auto [fixed, dynamic] = decomposeMixedValues(ends);
  tiles.setStaticUpperBound(fixed);
  tiles.getDynamicUpperBoundMutable().assign(dynamic);

  b.setInsertionPointToStart(tiles.getBody());
  Value padded = tiles.getInductionVar(kRow);
  auto place = b.make<FindGroupOp>(groups, tile, padded);
  padded.replaceAllUsesExcept(place.getRow(), place);
  DenseMap<Value, ViewOp> read, written;
  for (auto load : collect<LoadOp>(tiles))
    narrowView(b, load, place, read);
  for (auto store : collect<StoreOp>(tiles))
    narrowView(b, store, place, written);
  return success();
}

struct FlattenGroups : impl::FlattenGroupsBase<FlattenGroups> {
  void runOnOperation() override {
    if (failed(rewriteEach<scf::ForallOp>(getOperation(), flattenGroups)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
