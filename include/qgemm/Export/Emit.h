// Compiles a function in order to read or keep its code, and not to run it.

#ifndef QGEMM_EXPORT_EMIT_H
#define QGEMM_EXPORT_EMIT_H

#include "qgemm/Jit/Program.h"

namespace mlir::qgemm {

/// For a GPU target each form holds the kernels alone, and Assembly is PTX.
enum class EmitForm : uint8_t { Assembly, Ptx, Cubin, LLVM };

struct Emitted {
  std::string code;
  /// As Program::getReport.
  llvm::json::Array report;
};

/// This host need not be able to run the target. With `wantsResources`, `ptxas`
/// adds its figures to the report whatever the form, if it is installed.
llvm::Expected<Emitted> emit(Source &source, const CompileOptions &options,
                             EmitForm form, bool wantsResources);

} // namespace mlir::qgemm

#endif // QGEMM_EXPORT_EMIT_H
