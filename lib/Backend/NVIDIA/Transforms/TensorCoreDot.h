// One K step of a product, in the types that a tensor core takes.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_TENSORCOREDOT_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_TENSORCOREDOT_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::nvidia {

/// `decoded` has the tiles of `op`, with the scales that go into decoding or
/// into the instruction.
PartialProduct emitTensorCoreDot(Emitter &b, ScaledDotOp op,
                                 const Product &decoded);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_TENSORCOREDOT_H
