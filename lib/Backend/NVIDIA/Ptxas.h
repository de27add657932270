// NVIDIA's assembler, which is optional: the driver can also take PTX.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_PTXAS_H
#define QGEMM_LIB_BACKEND_NVIDIA_PTXAS_H

#include "qgemm/Dialect/Tile/Transforms/Assembler.h"

#include <memory>

namespace mlir::qgemm::tile::nvidia {

/// Looks on PATH, and then in $CUDA_HOME/bin. It may be null.
std::shared_ptr<Assembler> findPtxas();

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_PTXAS_H
