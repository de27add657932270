// Runs a target's pass pipeline on the entry function.

#ifndef QGEMM_COMPILE_LOWERING_H
#define QGEMM_COMPILE_LOWERING_H

#include "qgemm/Compile/Options.h"
#include "qgemm/Compile/Source.h"
#include "qgemm/Target/Target.h"
#include "qgemm/WholeProgram/WholeProgram.h"
#include "llvm/Support/JSON.h"

namespace mlir::qgemm {

/// The entry's name once lowered. The user's own could be `memcpy`, or no legal
/// symbol at all.
using whole::kEntrySymbol;

/// Modules of the LLVM dialect, in the context of their Source.
struct Lowered {
  OwningOpRef<ModuleOp> host;
  /// Empty unless there are GPU kernels.
  OwningOpRef<ModuleOp> device;
  llvm::json::Array report;
};

/// The text of the tuning that applies.
std::string findTuning(Source &source, const Target &target,
                       const CompileOptions &options);

/// Leaves the source's own function as it is.
llvm::Expected<Lowered> lower(Source &source, const Target &target,
                              const CompileOptions &options);

/// The same for a whole program. `lowerRegions` must make a QGemmEntry of each
/// function of the module that it is given.
llvm::Expected<Lowered>
lowerWholeProgram(Source &source, const Target &target,
                  function_ref<llvm::Error(ModuleOp)> lowerRegions);

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_LOWERING_H
