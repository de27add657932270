#include "Threads.h"

#include <algorithm>
#include <string_view>

using namespace mlir::qgemm::ggml;

template <typename Function>
static Function findFunction(ggml_backend_dev_t device, const char *name) {
  return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(device), name));
}

static bool usesOpenMp(ggml_backend_dev_t device) {
  auto list = findFunction<ggml_backend_get_features_t>(
      device, "ggml_backend_get_features");
  for (const ggml_backend_feature *feature =
           list ? list(ggml_backend_dev_backend_reg(device)) : nullptr;
       feature && feature->name; ++feature)
    if (feature->name == std::string_view("OPENMP"))
      return true;
  return false;
}

Threads::Threads() {
  ggml_backend_dev_t device =
      ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  if (!device || !usesOpenMp(device))
    return;
  cpu.reset(ggml_backend_dev_init(device, nullptr));
  memory.reset(ggml_init(
      {2 * ggml_tensor_overhead() + ggml_graph_overhead_custom(1, false)}));
  graph = ggml_new_graph_custom(memory.get(), 1, false);
  ggml_build_forward_expand(graph, ggml_custom_4d(memory.get(), GGML_TYPE_F32,
                                                  1, 1, 1, 1, nullptr, 0, work,
                                                  GGML_N_TASKS_MAX, this));
}

void Threads::setCount(int count) {
  threads = count;
  if (cpu)
    findFunction<ggml_backend_set_n_threads_t>(
        ggml_backend_get_device(cpu.get()),
        "ggml_backend_set_n_threads")(cpu.get(), count);
  else
    qgemmSetNumThreads(count);
}

Threads::Scope::Scope(Threads &threads) {
  if (threads.cpu)
    qgemmSetParallelFor(run, &threads);
}

void Threads::run(void *self, QGemmTask task, void *context, int64_t count) {
  auto &own = *static_cast<Threads *>(self);
  if (own.threads == 1)
    return task(context, 0, count);
  own.task = task;
  own.context = context;
  own.end = count;
  own.next = 0;
  // Whatever it has left, as it would if it failed, is done here.
  ggml_backend_graph_compute(own.cpu.get(), own.graph);
  work(nullptr, 0, 1, self);
}

/// Chunks shrink toward the end, so that threads finish together.
void Threads::work(ggml_tensor *, int, int count, void *self) {
  auto &own = *static_cast<Threads *>(self);
  int64_t first = own.next.load(std::memory_order_relaxed);
  while (first < own.end) {
    int64_t end = first + std::max<int64_t>((own.end - first) / count / 2, 1);
    if (!own.next.compare_exchange_weak(first, end, std::memory_order_relaxed))
      continue;
    own.task(own.context, first, end);
    first = end;
  }
}
