// The host's side of stream-K: it plans each launch, and sets aside workspace.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STREAMKPLAN_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STREAMKPLAN_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::nvidia {

inline constexpr int64_t kCounterBytes = 8;

/// Values of the host. QGemmStreamK describes the first five.
struct StreamKPlan {
  Value cutTiles, parts, tailSteps, tasks, tag;
  /// For each cut tile, a counter for each warp and a partial tile for each
  /// part.
  Value counters, partialTiles;
};

/// The end of one function's workspace, which its kernels use in turn.
class StreamKWorkspace {
public:
  explicit StreamKWorkspace(WorkspaceOp workspace);

  /// For a kernel whose partial tiles have `tileBytes`. It cuts nothing unless
  /// its tiles and `steps` follow from the arguments' sizes.
  StreamKPlan plan(KernelOp kernel, Value steps, int64_t tileBytes);

private:
  Value hoist(Value value);
  Value assumeAlignment(Value condition);
  Value isChosen(KernelOp kernel);

  WorkspaceOp workspace;
  /// In front of `workspace`, which ends a query.
  Emitter b;
  IRMapping hoisted;
  Value start;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STREAMKPLAN_H
