// The passes that lower a whole program's other ops.

#ifndef QGEMM_LIB_WHOLEPROGRAM_PASSES_H
#define QGEMM_LIB_WHOLEPROGRAM_PASSES_H

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/WholeProgram/WholeProgram.h"

namespace mlir::qgemm::whole {

/// On a function whose buffers do not overlap any that it writes.
inline constexpr StringLiteral kNoAliasAttr = "qhost.noalias";
/// On the module: the number of arguments, and then a QGemmParameter for each
/// argument and result.
inline constexpr StringLiteral kSignatureAttr = "qhost.signature";
/// On an op whose buffers are in a GPU's memory, and on a module with such ops.
/// On a function: it is the work of the thread that its first argument numbers,
/// and a call gives their count there.
inline constexpr StringLiteral kOnGpuAttr = "qhost.gpu";

inline bool isOnGpu(Operation *op) { return op->hasAttr(kOnGpuAttr); }
inline void markOnGpu(Operation *op) {
  op->setAttr(kOnGpuAttr, UnitAttr::get(op->getContext()));
}

/// The row-major buffer at the pointer `data`, whose `sizes` are i64.
Value makeDenseBuffer(Emitter &b, MemRefType type, Value data,
                      ValueRange sizes);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Passes.h.inc"

} // namespace mlir::qgemm::whole

#endif // QGEMM_LIB_WHOLEPROGRAM_PASSES_H
