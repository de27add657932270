// The parts of choosing a schedule that are `tcgen05`'s own, by source file.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TCGEN05_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TCGEN05_H

#include "Heuristics.h"
#include "TensorMemory.h"

namespace mlir::qgemm::tile::nvidia {

// Tcgen05.cpp.

/// The form of the instruction that takes the product as it is stored. It is
/// empty if none does, or if the target has none.
StringRef chooseTcgen05(const Workload &work, const Target &target);
/// Whether each step's accumulator is read back, and added to a total in
/// registers.
bool promotesFromTensorMemory(const Schedule &s, const Workload &work);
TensorMemoryPlan planTensorMemory(const Schedule &s, const Workload &work);
void checkTcgen05(Rules &rules, const Schedule &s, const Workload &work);

// Tcgen05Tiles.cpp.

/// Those that keep the rules and the hint. There are none if the hint needs
/// another instruction.
SmallVector<Schedule, 0> listTcgen05Schedules(StringRef hint,
                                              const Workload &work,
                                              const Target &target);
/// As estimateTime().
double estimateTcgen05Time(const Schedule &s, const Workload &work,
                           int64_t rows);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TCGEN05_H
