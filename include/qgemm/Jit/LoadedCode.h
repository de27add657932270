// Links an object file into this process.

#ifndef QGEMM_JIT_LOADEDCODE_H
#define QGEMM_JIT_LOADEDCODE_H

#include "qgemm/Runtime/Runtime.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace mlir::qgemm {

/// The entry function of an object, which keeps the object's memory mapped.
class LoadedCode {
public:
  /// The code sees the runtime, the C library, and `gpuModule` under the name
  /// kGpuModuleSymbol. Nothing else in the process is visible to it.
  llvm::Error load(llvm::StringRef object, QGemmGpuModule &gpuModule);

  int32_t operator()(QGemmCall &call) const { return entry(&call); }

private:
  std::shared_ptr<void> memory;
  QGemmEntry entry = nullptr;
};

} // namespace mlir::qgemm

#endif // QGEMM_JIT_LOADEDCODE_H
