// How the parts of a tile that stream-K has cut become its total.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STREAMKREDUCTION_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STREAMKREDUCTION_H

#include "StreamKPlan.h"

namespace mlir::qgemm::tile::nvidia {

/// Hands in a thread's accumulators, which are `part` of cut tile number
/// `tile`. Returns whether its warp is the last to do so, and then the total.
std::pair<Value, Value> reduceThroughWorkspace(Emitter &b,
                                               const StreamKPlan &plan,
                                               int64_t warps, Value tile,
                                               Value part, Value accumulators);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STREAMKREDUCTION_H
