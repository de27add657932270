// Which cores the process was given, and how much of their time.

#ifndef QGEMM_LIB_RUNTIME_CORE_CORES_H
#define QGEMM_LIB_RUNTIME_CORE_CORES_H

#include <cstdint>
#include <sched.h>
#include <string>

namespace mlir::qgemm::runtime {

/// The cores that a thread with this affinity may spread work over.
///
/// Under OMP_PROC_BIND, an OpenMP runtime binds the main thread to its first
/// place as it loads, and every later thread inherits that. The cores that the
/// process had before are then those of all the places.
cpu_set_t undoOpenMpBinding(const cpu_set_t &affinity);

/// The least CPU quota of the process's cgroup and its ancestors, in cores and
/// rounded up, or INT64_MAX. `root` is the folder that holds `proc` and `sys`.
int64_t readCpuQuota(const std::string &root = "");

} // namespace mlir::qgemm::runtime

#endif // QGEMM_LIB_RUNTIME_CORE_CORES_H
