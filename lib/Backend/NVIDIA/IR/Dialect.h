// The `qnvidia` dialect: this back end's targets and instructions, and its
// own ops.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_IR_DIALECT_H
#define QGEMM_LIB_BACKEND_NVIDIA_IR_DIALECT_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::nvidia {

const Backend &getBackend();

} // namespace mlir::qgemm::tile::nvidia

#include "Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Attrs.h.inc"

#define GET_OP_CLASSES
#include "Ops.h.inc"

#endif // QGEMM_LIB_BACKEND_NVIDIA_IR_DIALECT_H
