// How `wgmma` and `tcgen05` are told where a matrix is in shared memory.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_MATRIXDESCRIPTOR_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_MATRIXDESCRIPTOR_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::nvidia {

/// The fields that the two share, for a K-major matrix that starts at `place`.
/// Without a swizzle its rows have 16 bytes. Null unless it starts on a byte
/// that is known.
Value emitMatrixDescriptor(Emitter &b, const ViewPosition &place);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_MATRIXDESCRIPTOR_H
