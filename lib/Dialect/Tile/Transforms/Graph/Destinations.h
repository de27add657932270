// Decides where each computed tensor goes: into a result of the call if it is
// one, or becomes one by leaving a region, and otherwise into the workspace.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DESTINATIONS_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DESTINATIONS_H

#include "Memory.h"

namespace mlir::qgemm::tile {

class Destinations {
public:
  explicit Destinations(Memory &memory) : memory(memory) {}

  LogicalResult addResult(Value tensor, ViewOp view, Location location);
  /// Has a grouped region write its result where that belongs. The call's
  /// results come first.
  LogicalResult addLeave(GroupExitOp leave);

  /// The one that was added, or else a new buffer.
  ViewOp get(Value tensor);
  /// New memory, but for the problems in which the tensor is a result.
  ViewOp allocate(Value tensor);

  /// Tells a kernel that writes `output` to `view` which groups it is for, and
  /// adds at `b` the zeroing of their other rows.
  void assignGroups(Emitter &b, KernelOp kernel, Value output, ViewOp view);

private:
  Memory &memory;
  DenseMap<Value, ViewOp> views;
  /// The marker of the result that is written to a view's data.
  DenseMap<Value, GroupExitOp> leaves;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DESTINATIONS_H
