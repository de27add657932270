// How `wgmma` and `tcgen05` are told where a matrix is in shared memory.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_MATRIXDESCRIPTOR_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_MATRIXDESCRIPTOR_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::nvidia {

/// Whether a stage is M- or N-major, whole or in boxes.
inline bool isColumnMajor(ViewOp view) {
  Layout layout = view.getLayout();
  return layout.digits.end()[-2] == Digit{kColumn};
}

/// The fields that the two share, for a matrix that starts at `place`. Without
/// a swizzle it is K-major, with rows of 16 bytes. Null unless it starts on a
/// byte that is known.
Value emitMatrixDescriptor(Emitter &b, const ViewPosition &place);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_MATRIXDESCRIPTOR_H
