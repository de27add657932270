// The main functions of the tools, which live in the shared library.

#ifndef QGEMM_DRIVER_DRIVERS_H
#define QGEMM_DRIVER_DRIVERS_H

#include "qgemm/Runtime/Runtime.h"

namespace mlir::qgemm {

inline constexpr int kExitSuccess = 0, kExitCheckFailed = 1, kExitBadInput = 2;

QGEMM_EXPORT int optMain(int argc, char **argv);
QGEMM_EXPORT int runMain(int argc, char **argv);
QGEMM_EXPORT int compileMain(int argc, char **argv);

} // namespace mlir::qgemm

#endif // QGEMM_DRIVER_DRIVERS_H
