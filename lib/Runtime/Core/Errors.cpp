#include "qgemm/Runtime/Errors.h"

#include <utility>

using namespace mlir::qgemm;

static thread_local std::string lastError;

int32_t runtime::fail(QGemmStatus status, std::string message) {
  lastError = std::move(message);
  return status;
}

const char *qgemmGetLastError() { return lastError.c_str(); }

int32_t qgemmRtReject(const char *what, int64_t found, const char *relation,
                      int64_t wanted) {
  return runtime::fail(QGEMM_BAD_ARGUMENT, std::string(what) + " is " +
                                               std::to_string(found) +
                                               ", but must be " + relation +
                                               std::to_string(wanted));
}
