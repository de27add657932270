// The heuristics for ops on rows, which Backend.h describes.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_ROWS_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_ROWS_H

#include "qgemm/Dialect/Tile/IR/TargetInfo.h"
#include "qgemm/Schedule/Variants.h"
#include "qgemm/Schedule/Workload.h"

namespace mlir::qgemm::tile::nvidia {

Schedule scheduleRows(int64_t length, int64_t block, const Target &target);
Schedule scheduleSelection(int64_t length, const Target &target);
Schedule scheduleScan(const Target &target);
std::optional<Variant> scheduleShortScan(int64_t columns, const Target &target);
/// Whether scheduleShortScan() has given it.
bool isShortScan(const Schedule &s);
std::optional<Variant> scheduleSparseGroups(const Workload &work,
                                            const Schedule &usual,
                                            int64_t groups,
                                            const Target &target);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_ROWS_H
