// What kernels ahead of a product do for it in calls with many rows. Backend.h
// describes these.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_KERNELSAHEAD_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_KERNELSAHEAD_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile::nvidia {

std::optional<DecodedForm> chooseDecodedWeights(const Workload &work,
                                                const Target &target);
std::optional<int64_t> findBreakEvenRows(const Workload &stored,
                                         const Workload &decoded,
                                         const Target &target);
std::optional<WidenedScales> chooseWidenedScales(const Workload &work,
                                                 const Target &target);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_KERNELSAHEAD_H
