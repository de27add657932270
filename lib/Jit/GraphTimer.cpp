// Times launches as a CUDA graph, since the shortest kernels end before the
// host can launch the next.

#include "Status.h"
#include "qgemm/Jit/Device.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"

#include <array>
#include <thread>

using namespace mlir::qgemm;
using llvm::Error;

static constexpr size_t kReplays = 9;
/// So that the power limit treats every candidate alike.
static constexpr std::chrono::milliseconds kRest(40);

static Error capture(llvm::function_ref<Error(void *)> launch,
                     cuda::GraphExec &executable) {
  const cuda::Driver &driver = cuda::Driver::get();
  cuda::Stream stream = nullptr;
  if (Error error =
          toError(driver.createStream(&stream, cuda::kStreamNonBlocking)))
    return error;
  cuda::Graph graph = nullptr;
  llvm::scope_exit destroy([&] {
    if (graph)
      driver.destroyGraph(graph);
    driver.destroyStream(stream);
  });
  if (Error error =
          toError(driver.beginCapture(stream, cuda::kCaptureThreadLocal)))
    return error;
  Error launched = launch(stream);
  if (Error error = joinErrors(std::move(launched),
                               toError(driver.endCapture(stream, &graph))))
    return error;
  return toError(driver.instantiateGraph(&executable, graph, 0));
}

llvm::Expected<double>
Device::timeGraph(llvm::function_ref<Error(void *)> launch) const {
  const cuda::Driver &driver = cuda::Driver::get();
  std::array<double, kReplays> samples{};
  Error error = withContext([&]() -> Error {
    cuda::GraphExec graph = nullptr;
    if (Error error = capture(launch, graph))
      return error;
    llvm::scope_exit destroy([&] { driver.destroyGraphExec(graph); });
    auto replay = [&] { return toError(driver.launchGraph(graph, nullptr)); };
    std::this_thread::sleep_for(kRest);
    for (double &seconds : samples) {
      // While this one runs, the host queues the one that is timed.
      if (Error error = replay())
        return error;
      if (Error error = time(replay).moveInto(seconds))
        return error;
    }
    return Error::success();
  });
  if (error)
    return error;
  llvm::sort(samples);
  return samples[kReplays / 2];
}
