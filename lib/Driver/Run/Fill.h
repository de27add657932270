// Makes up the arguments that no file holds.

#ifndef QGEMM_LIB_DRIVER_RUN_FILL_H
#define QGEMM_LIB_DRIVER_RUN_FILL_H

#include "Common.h"

namespace mlir::qgemm::run {

/// Writes finite values that suit the way the function uses `argument`. They
/// depend on `seed` and `name`, but not on the host or the other arguments.
void fill(const Matrix &matrix, Value argument, StringRef name, uint64_t seed);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_DRIVER_RUN_FILL_H
