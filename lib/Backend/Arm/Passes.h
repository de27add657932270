// This back end's passes, which Passes.td lists.

#ifndef QGEMM_LIB_BACKEND_ARM_PASSES_H
#define QGEMM_LIB_BACKEND_ARM_PASSES_H

#include "Dialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qgemm::tile::arm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Passes.h.inc"

} // namespace mlir::qgemm::tile::arm

#endif // QGEMM_LIB_BACKEND_ARM_PASSES_H
