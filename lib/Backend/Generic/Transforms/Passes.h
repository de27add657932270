// This back end's passes, which Passes.td lists.

#ifndef QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_PASSES_H
#define QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_PASSES_H

#include "../IR/Dialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qgemm::tile::generic {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Passes.h.inc"

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_PASSES_H
