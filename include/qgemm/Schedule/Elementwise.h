// What the back ends' schedules for elementwise kernels have in common.

#ifndef QGEMM_SCHEDULE_ELEMENTWISE_H
#define QGEMM_SCHEDULE_ELEMENTWISE_H

#include "qgemm/Schedule/Schedule.h"

namespace mlir::qgemm {

/// The band of a kernel that reads nothing twice, so that its tiles are visited
/// in the order of memory.
inline constexpr int64_t kWholeRows = 4096;

/// The shape of about `elements` elements that are contiguous in storage and
/// fill whole bytes. The error says that the layout has no such shape.
llvm::Expected<Point> findStorageRun(const Layout &layout, unsigned elementBits,
                                     int64_t elements);

/// A tile of `vectors` vectors. The second count goes along the axis that is
/// contiguous in `layout`.
Point getElementwiseTile(const Layout &layout, Point vector, Point vectors);

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_ELEMENTWISE_H
