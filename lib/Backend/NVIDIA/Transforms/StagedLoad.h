// Which operand of an epilogue TMA loads into the result's buffers.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STAGEDLOAD_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STAGEDLOAD_H

#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {

/// Whether `load` is of a plain matrix in global memory, as large as the tile.
bool readsMatrix(LoadOp load);

/// An operand that passes through the buffers of the result of `store`.
struct StagedLoad {
  /// Both are null if the role has none.
  static StagedLoad find(Region &role);

  LoadOp load;
  StoreOp store;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_STAGEDLOAD_H
