// The compiler's side of the runtime's self-checks: which kernels need one, its
// function, and the results that it must give.

#ifndef QGEMM_JIT_SELFCHECK_H
#define QGEMM_JIT_SELFCHECK_H

#include "qgemm/Compile/Options.h"
#include "qgemm/Compile/Source.h"
#include "qgemm/Runtime/SelfCheck.h"
#include "llvm/Support/JSON.h"

namespace mlir::qgemm {

/// What every matmul gets in place of instructions that fail their check.
inline constexpr llvm::StringLiteral kProvenSchedule =
    "v1:instruction=mma.sync";

struct SelfCheck {
  /// The instructions in a report's kernels that must pass a check.
  static SmallVector<StringRef> listNeeded(const llvm::json::Array &report);
  /// For one of those. This runs the reference.
  static llvm::Expected<SelfCheck> prepare(StringRef instruction);

  /// It refers to this object, and has no entry.
  QGemmSelfCheck describe() const;

  std::string instruction;
  llvm::MemoryBufferRef text;
  std::unique_ptr<Source> source;
  /// What to compile it with, apart from the target.
  CompileOptions options;
  std::vector<QGemmCheckTensor> tensors;
  uint64_t expected = 0;
};

} // namespace mlir::qgemm

#endif // QGEMM_JIT_SELFCHECK_H
