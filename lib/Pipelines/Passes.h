// The passes that look a target up by its name.

#ifndef QGEMM_LIB_PIPELINES_PASSES_H
#define QGEMM_LIB_PIPELINES_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qgemm::pipelines {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Passes.h.inc"

} // namespace mlir::qgemm::pipelines

#endif // QGEMM_LIB_PIPELINES_PASSES_H
