// Which of a program's GPU kernels a call has chosen.

#ifndef QGEMM_JIT_LAUNCHLOG_H
#define QGEMM_JIT_LAUNCHLOG_H

#include "qgemm/Runtime/Runtime.h"

#include <set>

namespace mlir::qgemm {

/// While it lives, it notes the kernels that Programs launch on its thread.
class LaunchLog {
public:
  LaunchLog() { current = this; }
  ~LaunchLog() { current = nullptr; }
  LaunchLog(const LaunchLog &) = delete;
  LaunchLog &operator=(const LaunchLog &) = delete;

  /// Their indices in the program's report.
  const std::set<int32_t> &getKernels() const { return kernels; }

  /// What a Program's code calls as qgemmRtLaunch.
  static int32_t launch(QGemmGpuModule *module, const QGemmGpuKernel *kernel,
                        int64_t tasks, void **parameters, void *stream) {
    if (current)
      current->kernels.insert(kernel->index);
    return qgemmRtLaunch(module, kernel, tasks, parameters, stream);
  }

private:
  static inline thread_local LaunchLog *current = nullptr;
  std::set<int32_t> kernels;
};

} // namespace mlir::qgemm

#endif // QGEMM_JIT_LAUNCHLOG_H
