// The pipelines from the public dialect to LLVM IR, one function a stage. They
// take only functions that hold nothing of a host's.
//
// Each function of the input becomes an `llvm.func` of the same name with the
// type QGemmEntry of Runtime.h, whose functions it calls. GPU kernels go into a
// nested module named kDeviceModule, and the host code refers to them through
// the external global kGpuModuleSymbol, a QGemmGpuModule.

#ifndef QGEMM_PIPELINES_STAGES_H
#define QGEMM_PIPELINES_STAGES_H

#include "qgemm/Pipelines/Pipelines.h"

namespace mlir::qgemm {

inline constexpr llvm::StringLiteral kDeviceModule = "qgemm_device";
inline constexpr llvm::StringLiteral kGpuModuleSymbol = "qgemm_gpu_module";

/// On the lowered module: a dictionary for each kernel, in order. Its values
/// are strings and integers. All have `name` and `computes`. A product also has
/// `instruction`, `schedule`, `scales`, `source` and, unless it is the last
/// choice, `when`. A GPU kernel also has `threads` and `shared_bytes`.
inline constexpr llvm::StringLiteral kReportAttr = "qtile.report";

/// From the public dialect to sequential loops over tiles.
void buildTilePipeline(OpPassManager &manager, const Target &target);

/// On to the LLVM dialect, for any CPU target.
void buildToX86Pipeline(OpPassManager &manager, const Target &target);

/// On to LLVM and NVVM, for a GPU.
void buildToNVVMPipeline(OpPassManager &manager, const Target &target);

/// Makes code for this host's CPU that follows the schedule of `target`, with
/// stand-ins for its instructions. It checks the passes without the hardware.
void buildEmulationPipeline(OpPassManager &manager, const Target &target);

/// Adds only the dialects that the stages need, and so loads faster.
void registerKernelDialects(DialectRegistry &registry);

} // namespace mlir::qgemm

#endif // QGEMM_PIPELINES_STAGES_H
