// The names in a lowered module. Each function of the input becomes an
// `llvm.func` of the same name with the type QGemmEntry of Runtime.h.

#ifndef QGEMM_DIALECT_TILE_IR_SYMBOLS_H
#define QGEMM_DIALECT_TILE_IR_SYMBOLS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::qgemm {

/// The nested module that holds the GPU kernels.
inline constexpr llvm::StringLiteral kDeviceModule = "qgemm_device";
/// The external QGemmGpuModule through which host code refers to them.
inline constexpr llvm::StringLiteral kGpuModuleSymbol = "qgemm_gpu_module";

/// On a module while it is lowered: a TargetAttrInterface.
inline constexpr llvm::StringLiteral kTargetAttr = "qtile.target";
/// On the lowered module: a dictionary for each kernel, in order. Its values
/// are strings and integers. All have `name` and `computes`. A product also has
/// `instruction`, `schedule`, `scales`, `source` and, unless it is the last
/// choice, `when`. A GPU kernel also has `threads` and `shared_bytes`.
inline constexpr llvm::StringLiteral kReportAttr = "qtile.report";

} // namespace mlir::qgemm

#endif // QGEMM_DIALECT_TILE_IR_SYMBOLS_H
