// The offsets or counts of groups, as generated code reads them.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GROUPS_GROUPBOUNDS_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GROUPS_GROUPBOUNDS_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {

/// All values are i32.
class GroupBounds {
public:
  GroupBounds(Emitter &b, Value handle)
      : b(b), groups(handle.getDefiningOp<GroupsOp>()),
        count(b.zext(groups.getCount(), b.getI32Type())),
        rows(b.zext(groups.getRows(), b.getI32Type())) {}

  Value read(Value group) {
    return b.make<LLVM::LoadOp>(b.getI32Type(),
                                b.advance(groups.getBounds(), b.mul(group, 4)));
  }
  Value getEnd(Value group) {
    return b.min(b.max(read(b.min(group, b.sub(count, 1))), 0), rows);
  }

  struct Span {
    Value begin, end, tiles;
  };
  /// A group past the last has no tiles.
  Span getSpan(Value group, uint64_t tile) {
    Value begin = b.i32(0), end = getEnd(group);
    if (!groups.getMasked())
      begin = b.select(b.eq(group, 0), 0, getEnd(b.max(b.sub(group, 1), 0)));
    Value size = b.select(b.lt(group, count), b.max(b.sub(end, begin), 0), 0);
    return {begin, end, b.ceilDiv(size, static_cast<int64_t>(tile))};
  }

  Emitter &b;
  GroupsOp groups;
  Value count, rows;
};

/// Replaces each `qtile.find_group` by a search of the bounds.
void lowerFindGroups(Operation *root, const Subgroup &subgroup);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GROUPS_GROUPBOUNDS_H
