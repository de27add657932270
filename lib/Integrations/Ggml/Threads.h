// Runs our kernels on ggml's threads. Between two of its own ops those spin, so
// a second pool would have to take their cores from them.

#ifndef QGEMM_LIB_INTEGRATIONS_GGML_THREADS_H
#define QGEMM_LIB_INTEGRATIONS_GGML_THREADS_H

#include "qgemm/Runtime/Runtime.h"

#include <atomic>
#include <ggml-cpp.h>

namespace mlir::qgemm::ggml {

/// Where ggml uses OpenMP, as it does by default, all instances of its CPU back
/// end share one team, and a custom op reaches it. Otherwise a back end cannot
/// get at the host's pool, and the runtime's threads do the work.
class Threads {
public:
  Threads();

  void setCount(int count);

  /// Makes the kernels that this thread calls use them, while it lives.
  struct Scope {
    explicit Scope(Threads &threads);
    ~Scope() { qgemmSetParallelFor(nullptr, nullptr); }
  };

private:
  static void run(void *self, QGemmTask task, void *context, int64_t count);
  static void work(ggml_tensor *, int index, int count, void *self);

  int threads = GGML_DEFAULT_N_THREADS;
  ggml_backend_ptr cpu;
  ggml_context_ptr memory;
  ggml_cgraph *graph = nullptr;

  QGemmTask task = nullptr;
  void *context = nullptr;
  int64_t end = 0;
  std::atomic<int64_t> next;
};

} // namespace mlir::qgemm::ggml

#endif // QGEMM_LIB_INTEGRATIONS_GGML_THREADS_H
