// Computes a value again in another place.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_RECOMPUTE_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_RECOMPUTE_H

#include "mlir/IR/IRMapping.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::tile::nvidia {

/// `value` at `b`, from copies of the pure ops that make it. `isAvailable` says
/// which values need no copy, and `mapping` which have one. Null if it takes an
/// op with effects or regions, or another block's argument.
Value recomputePure(Emitter &b, Value value, IRMapping &mapping,
                    function_ref<bool(Value)> isAvailable);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_RECOMPUTE_H
