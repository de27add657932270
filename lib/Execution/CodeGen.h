// From the LLVM dialect to a machine's code.

#ifndef QGEMM_LIB_EXECUTION_CODEGEN_H
#define QGEMM_LIB_EXECUTION_CODEGEN_H

#include "Machine.h"
#include "qgemm/Execution/Source.h"

namespace mlir::qgemm {

/// A GPU's assembly is PTX, and it has no objects.
enum class CodeForm : uint8_t { OptimizedIR, Assembly, Object };

/// `module` was lowered from `source`.
llvm::Expected<std::string> generateCode(Source &source, ModuleOp module,
                                         const Machine &machine, CodeForm form);

} // namespace mlir::qgemm

#endif // QGEMM_LIB_EXECUTION_CODEGEN_H
