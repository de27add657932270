// The passes on the public dialect.

#ifndef QGEMM_DIALECT_QGEMM_TRANSFORMS_PASSES_H
#define QGEMM_DIALECT_QGEMM_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qgemm {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qgemm/Dialect/QGemm/Transforms/Passes.h.inc"

} // namespace mlir::qgemm

#endif // QGEMM_DIALECT_QGEMM_TRANSFORMS_PASSES_H
