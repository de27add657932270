// How the runtime records why a call failed.

#ifndef QGEMM_RUNTIME_ERRORS_H
#define QGEMM_RUNTIME_ERRORS_H

#include "qgemm/Runtime/Runtime.h"

#include <string>

namespace mlir::qgemm::runtime {

/// Makes `message` this thread's last error, and returns `status`.
int32_t fail(QGemmStatus status, std::string message);

} // namespace mlir::qgemm::runtime

#endif // QGEMM_RUNTIME_ERRORS_H
