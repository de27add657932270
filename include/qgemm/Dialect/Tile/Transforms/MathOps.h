// What the passes that lower transcendental functions expect.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_MATHOPS_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_MATHOPS_H

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::qgemm::tile {

/// Reports the first such function under `root` that is not on a fragment of
/// f32.
inline LogicalResult checkMathOnFragments(Operation *root) {
  WalkResult walk = root->walk([](Operation *op) -> WalkResult {
    if (!isa<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp, math::RsqrtOp,
             math::SinOp, math::CosOp>(op))
      return WalkResult::advance();
    Type type = op->getResult(0).getType();
    auto vector = dyn_cast<VectorType>(type);
    if (vector && vector.getRank() == 1 && !vector.isScalable() &&
        vector.getElementType().isF32())
      return WalkResult::advance();
    return op->emitOpError()
           << "is on " << type << ", but this pass needs a 1-D vector of f32";
  });
  return failure(walk.wasInterrupted());
}

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_MATHOPS_H
