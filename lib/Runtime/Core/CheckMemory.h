// A function checks its tensors' sizes itself. This checks the rest of what
// Runtime.h asks of them, for callers that fill in a QGemmCall by hand.

#ifndef QGEMM_LIB_RUNTIME_CORE_CHECKMEMORY_H
#define QGEMM_LIB_RUNTIME_CORE_CHECKMEMORY_H

#include "qgemm/Runtime/Exported.h"

namespace mlir::qgemm::runtime {

int32_t checkMemory(const QGemmCall &call, const QGemmSlot *slots);

} // namespace mlir::qgemm::runtime

#endif // QGEMM_LIB_RUNTIME_CORE_CHECKMEMORY_H
