// The runtime's failures as LLVM's errors.

#ifndef QGEMM_LIB_JIT_STATUS_H
#define QGEMM_LIB_JIT_STATUS_H

#include "qgemm/Runtime/Runtime.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm {

inline llvm::Error toError(int32_t status) {
  if (status == QGEMM_OK)
    return llvm::Error::success();
  return llvm::createStringError(llvm::Twine(qgemmGetLastError()));
}

} // namespace mlir::qgemm

#endif // QGEMM_LIB_JIT_STATUS_H
