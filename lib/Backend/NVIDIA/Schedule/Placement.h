// The choices by cost between a product's own kernel and a kernel beside it,
// which Backend.h describes.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_PLACEMENT_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_PLACEMENT_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::nvidia {

using Alternatives = SmallVector<Alternative, 0>;

std::optional<Schedule> scheduleGather(const Workload &work,
                                       const Schedule &usual, int64_t rows,
                                       const Target &target);
Alternatives scheduleProducerInside(const Workload &inside,
                                    const Workload &usual,
                                    const Target &target);
Alternatives scheduleQuantizerApart(const Workload &apart,
                                    const Workload &usual, int64_t groups,
                                    const Target &target);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_PLACEMENT_H
