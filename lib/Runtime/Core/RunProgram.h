// The steps of a whole program's call, wherever its tensors are.

#ifndef QGEMM_LIB_RUNTIME_CORE_RUNPROGRAM_H
#define QGEMM_LIB_RUNTIME_CORE_RUNPROGRAM_H

#include "qgemm/Runtime/WholeProgram.h"

#include <span>
#include <utility>

namespace mlir::qgemm::runtime {

inline constexpr const char *kOutOfMemory =
    "there is not enough memory for a tensor of these sizes";

/// The memory that a call's tensors are in. Its functions return a QGemmStatus.
class Memory {
public:
  /// It lasts until the call ends.
  virtual int32_t allocate(int64_t bytes, void *&memory) = 0;
  virtual int32_t copy(void *to, const void *from, int64_t bytes) = 0;

protected:
  ~Memory() = default;
};

/// The bytes of a dense copy, and whether the tensor is one.
std::pair<int64_t, bool> measure(const QGemmTensor &tensor,
                                 const QGemmParameter &type);

/// As qgemmRtRunProgram.
int32_t runProgram(QGemmHostCode findShapes, QGemmHostCode run,
                   std::span<const QGemmParameter> types, int64_t arguments,
                   QGemmCall &call, Memory &memory);

} // namespace mlir::qgemm::runtime

#endif // QGEMM_LIB_RUNTIME_CORE_RUNPROGRAM_H
