// Loads kernels once in each context, and launches them. A warm launch neither
// allocates nor waits.

#include "CudaModule.h"
#include "qgemm/Runtime/Errors.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <memory>
#include <mutex>

using namespace mlir::qgemm;
using cuda::SharedModule;

namespace {
struct LoadedKernel {
  std::shared_ptr<SharedModule> module;
  cuda::Function function = nullptr;
  int64_t maxClusters = 0;
};

struct LoadedModule {
  /// By their images.
  std::map<const void *, std::shared_ptr<SharedModule>> handles;
  std::map<int32_t, LoadedKernel> kernels;
};

/// What QGemmGpuModule::state points at.
struct ModuleState {
  std::mutex mutex;
  /// By the kernels' numbers. Null stands for QGemmGpuModule::image.
  std::map<int32_t, const void *> images;
  /// By the context's ID. Unlike its address, that is never used again.
  std::map<unsigned long long, LoadedModule> contexts;
};
} // namespace

static ModuleState &getState(QGemmGpuModule &module) {
  std::atomic_ref<void *> slot(module.state);
  void *state = slot.load();
  if (!state) {
    auto fresh = std::make_unique<ModuleState>();
    if (slot.compare_exchange_strong(state, fresh.get()))
      return *fresh.release();
  }
  return *static_cast<ModuleState *>(state);
}

/// Calls `use` on the current context's copy of `module`, with the lock held.
template <typename Use>
static int32_t withLoadedModule(QGemmGpuModule &module, Use use) {
  unsigned long long context = 0;
  if (int32_t status = cuda::Driver::get().getContextId(nullptr, &context))
    return status;
  ModuleState &state = getState(module);
  std::scoped_lock lock(state.mutex);
  return use(state.contexts[context]);
}

/// Finds or loads the image that holds a kernel. The lock must be held.
static int32_t findHandle(QGemmGpuModule &module, LoadedModule &loaded,
                          int32_t index,
                          std::shared_ptr<SharedModule> &handle) {
  const void *own = getState(module).images[index];
  const void *image = own ? own : module.image;
  std::shared_ptr<SharedModule> &known = loaded.handles[image];
  int32_t status = known ? QGEMM_OK : SharedModule::load(image, known);
  handle = known;
  return status;
}

static cuda::LaunchConfig configure(const QGemmGpuKernel &kernel,
                                    int64_t clusters, cuda::Stream stream) {
  return {.grid = {static_cast<unsigned>(clusters * kernel.clusterSize), 1, 1},
          .block = {static_cast<unsigned>(kernel.threads), 1, 1},
          .sharedBytes = static_cast<unsigned>(kernel.sharedBytes),
          .stream = stream};
}

/// How many of the kernel's clusters the GPU runs at once.
static int32_t countResidentClusters(const QGemmGpuKernel &kernel,
                                     cuda::Function function, int &clusters) {
  const cuda::Driver &driver = cuda::Driver::get();
  if (kernel.clusterSize > 1) {
    // A cluster must fit in one group of multiprocessors, so this is not simply
    // the resident blocks divided by its size.
    cuda::LaunchAttribute shape = {
        cuda::kLaunchClusterDimension,
        {static_cast<unsigned>(kernel.clusterSize), 1, 1}};
    cuda::LaunchConfig config = configure(kernel, 1, nullptr);
    config.attributes = &shape;
    config.attributeCount = 1;
    return driver.getActiveClusters(&clusters, function, &config);
  }
  int device = 0, multiprocessors = 0, blocks = 0;
  if (driver.getContextDevice(&device) ||
      driver.getDeviceAttribute(&multiprocessors,
                                cuda::kDeviceMultiprocessorCount, device) ||
      driver.getBlocksPerMultiprocessor(&blocks, function, kernel.threads,
                                        kernel.sharedBytes))
    return QGEMM_DEVICE_ERROR;
  clusters = multiprocessors * blocks;
  return QGEMM_OK;
}

static int32_t loadKernel(const std::shared_ptr<SharedModule> &module,
                          const QGemmGpuKernel &kernel, LoadedKernel &loaded) {
  const cuda::Driver &driver = cuda::Driver::get();
  // The driver may load a kernel's code only now.
  cuda::RelaxedCaptureMode relaxed;
  cuda::Function function = nullptr;
  int clusters = std::numeric_limits<int32_t>::max() / kernel.clusterSize;
  if (driver.getFunction(&function, module->getHandle(), kernel.name) ||
      driver.setFunctionAttribute(
          function, cuda::kFunctionMaxDynamicSharedBytes, kernel.sharedBytes) ||
      (kernel.isPersistent &&
       countResidentClusters(kernel, function, clusters)))
    return QGEMM_DEVICE_ERROR;
  if (clusters < 1)
    return runtime::fail(QGEMM_DEVICE_ERROR,
                         "this GPU has no room for a block of " +
                             std::to_string(kernel.threads) + " threads with " +
                             std::to_string(kernel.sharedBytes) +
                             " bytes of shared memory");
  loaded = {module, function, clusters};
  return QGEMM_OK;
}

int32_t qgemmRtLaunch(QGemmGpuModule *module, const QGemmGpuKernel *kernel,
                      int64_t tasks, void **parameters, void *stream) {
  if (tasks <= 0)
    return QGEMM_OK;
  // An entry never changes or moves once it is filled in.
  const LoadedKernel *ready = nullptr;
  int32_t status = withLoadedModule(*module, [&](LoadedModule &loaded) {
    LoadedKernel &cached = loaded.kernels[kernel->index];
    std::shared_ptr<SharedModule> handle;
    if (!cached.function &&
        (findHandle(*module, loaded, kernel->index, handle) ||
         loadKernel(handle, *kernel, cached)))
      return QGEMM_DEVICE_ERROR;
    ready = &cached;
    return QGEMM_OK;
  });
  if (status == QGEMM_OK)
    status = SharedModule::shareWithCapture(ready->module, stream);
  if (status == QGEMM_OK) {
    cuda::LaunchConfig config =
        configure(*kernel, std::min(tasks, ready->maxClusters), stream);
    cuda::LaunchAttribute early = {cuda::kLaunchProgrammaticSerialization, {1}};
    config.attributes = &early;
    config.attributeCount = kernel->startsEarly ? 1 : 0;
    status = cuda::Driver::get().launch(&config, ready->function, parameters,
                                        nullptr);
  }
  if (status == QGEMM_OK)
    return QGEMM_OK;
  return runtime::fail(QGEMM_DEVICE_ERROR, std::string("cannot launch ") +
                                               kernel->name + ": " +
                                               qgemmGetLastError());
}

int32_t cuda::load(QGemmGpuModule &module, int32_t index, const void *image) {
  std::shared_ptr<SharedModule> handle;
  if (int32_t status = SharedModule::load(image, handle))
    return status;
  return withLoadedModule(module, [&](LoadedModule &loaded) {
    getState(module).images[index] = image;
    loaded.handles[image] = handle;
    return QGEMM_OK;
  });
}

void cuda::release(QGemmGpuModule &module) {
  delete static_cast<ModuleState *>(module.state);
  module.state = nullptr;
}
