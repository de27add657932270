// The `qarm` dialect: this back end's targets and instructions.

#ifndef QGEMM_LIB_BACKEND_ARM_DIALECT_H
#define QGEMM_LIB_BACKEND_ARM_DIALECT_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::arm {

const Backend &getBackend();

} // namespace mlir::qgemm::tile::arm

#include "Dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Attrs.h.inc"

#endif // QGEMM_LIB_BACKEND_ARM_DIALECT_H
