// Matches the kernels that a call has launched with the function's products.

#ifndef QGEMM_LIB_RUNNER_LAUNCHED_H
#define QGEMM_LIB_RUNNER_LAUNCHED_H

#include "qgemm/Jit/Program.h"
#include "qgemm/Reference/Hopper.h"
#include "qgemm/Runner/Common.h"

#include <set>

namespace mlir::qgemm::run {

/// Models each product under the schedule of the kernel that computed it.
/// `launched` has indices in the program's report.
Expected<reference::HopperSums>
followLaunches(const Program &program, const std::set<int32_t> &launched);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_LAUNCHED_H
