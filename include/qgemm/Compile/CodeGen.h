// From the LLVM dialect to a machine's code.

#ifndef QGEMM_COMPILE_CODEGEN_H
#define QGEMM_COMPILE_CODEGEN_H

#include "qgemm/Compile/Machine.h"
#include "qgemm/Compile/Source.h"
#include "llvm/ADT/FunctionExtras.h"

namespace mlir::qgemm {

/// A GPU's assembly is PTX, and it has no objects.
enum class CodeForm : uint8_t { OptimizedIR, Assembly, Object };

/// The part of code generation that is LLVM's alone, so that any thread may do
/// it. It can be called once.
using CodeJob = llvm::unique_function<llvm::Expected<std::string>()>;

/// `module` was lowered from `source`. The job refers to neither.
llvm::Expected<CodeJob> prepareCode(Source &source, ModuleOp module,
                                    const Machine &machine, CodeForm form);

/// Prepares the job, and does it.
llvm::Expected<std::string> generateCode(Source &source, ModuleOp module,
                                         const Machine &machine, CodeForm form);

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_CODEGEN_H
