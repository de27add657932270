// Which ops can be computed from one tile of a kernel's result.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_FUSIONRULES_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_FUSIONRULES_H

#include "qgemm/Dialect/Tile/IR/Tile.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::qgemm::tile {

using Reason = std::optional<std::string>;
/// The ops of one kernel. The first is one that startsGroup().
using Group = llvm::SetVector<Operation *>;

inline bool isMember(const Group &group, Value value) {
  return group.contains(value.getDefiningOp());
}

/// Whether every tile of a product holds whole blocks of it.
bool fitsInTile(FindScaleOp find);

/// Whether `op` is a reason for a kernel, which other ops may then join.
bool startsGroup(Operation *op);
inline bool hasProduct(const Group &group) {
  return isa<MatmulOp>(group.front());
}
/// Whether the kernel's tiles must hold whole rows.
bool holdsWholeRows(const Group &group);

/// Whether two products can share a K loop and a schedule.
bool areSiblings(MatmulOp first, MatmulOp second);

/// Why `op` needs more than one tile of what `group` computes, if it does.
Reason whyNotInTile(const Group &group, Operation *op);
/// The part of that which is about how `op` uses the group's values.
Reason whyNotLocal(const Group &group, Operation *op);
/// Why ops that each fit beside their operands cannot all share one tile size.
/// `added` is the newest of them.
Reason whyNotTogether(const Group &group, Operation *added);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_FUSIONRULES_H
