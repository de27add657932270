#include "CudaModule.h"

#include "qgemm/Runtime/Errors.h"

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

using namespace mlir::qgemm;
using cuda::SharedModule;

namespace {
/// The modules that have no owner left, by their context's ID.
struct UnloadQueue {
  static UnloadQueue &get() {
    // Never destroyed, since a host may drop a function while it exits.
    static auto *queue = new UnloadQueue;
    return *queue;
  }

  void push(unsigned long long context, cuda::Module handle) {
    std::scoped_lock lock(mutex);
    modules[context].push_back(handle);
  }

  std::vector<cuda::Module> take(unsigned long long context) {
    std::scoped_lock lock(mutex);
    return std::exchange(modules[context], {});
  }

  std::mutex mutex;
  std::map<unsigned long long, std::vector<cuda::Module>> modules;
};
} // namespace

/// The first CUDA release that reads a version of PTX, numbered as by
/// cuDriverGetVersion. The two minor numbers differ from PTX 8.6 to 8.8.
static int getFirstCudaVersion(int major, int minor) {
  return (major + 4) * 1000 + (minor + (major == 8 && minor >= 6 ? 1 : 0)) * 10;
}

static std::string spellCudaVersion(int version) {
  return "CUDA " + std::to_string(version / 1000) + "." +
         std::to_string(version % 1000 / 10);
}

/// Says which driver `image` needs, if it is PTX that is too new for this one.
static std::string explainOldDriver(const void *image) {
  const char *line = std::strstr(static_cast<const char *>(image), ".version");
  int major = 0, minor = 0, found = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
  if (!line || std::sscanf(line, ".version %d.%d", &major, &minor) != 2 ||
      cuda::Driver::get().getDriverVersion(&found) ||
      found >= getFirstCudaVersion(major, minor))
    return "";
  return "the kernel is PTX " + std::to_string(major) + "." +
         std::to_string(minor) + ", which needs an NVIDIA driver for " +
         spellCudaVersion(getFirstCudaVersion(major, minor)) +
         " or later, but this driver is for " + spellCudaVersion(found);
}

int32_t SharedModule::load(const void *image,
                           std::shared_ptr<SharedModule> &module) {
  const Driver &driver = Driver::get();
  RelaxedCaptureMode relaxed;
  unsigned long long context = 0;
  if (int32_t status = driver.getContextId(nullptr, &context))
    return status;
  // The driver waits for the kernels that are still queued or running.
  for (Module unused : UnloadQueue::get().take(context))
    driver.unloadModule(unused);

  char log[2048] = "";
  int options[] = {kJitErrorLog, kJitErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes sizes this way.
  void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
  Module handle = nullptr;
  if (driver.loadModule(&handle, image, 2, options, values)) {
    std::string refusal =
        std::string(qgemmGetLastError()) + (*log ? ": " : "") + log;
    std::string cause = explainOldDriver(image);
    return runtime::fail(QGEMM_DEVICE_ERROR, cause.empty() ? refusal : cause);
  }
  module = std::make_shared<SharedModule>(context, handle);
  return QGEMM_OK;
}

int32_t
SharedModule::shareWithCapture(const std::shared_ptr<SharedModule> &module,
                               Stream stream) {
  // The legacy default stream cannot be captured.
  if (!stream)
    return QGEMM_OK;
  const Driver &driver = Driver::get();
  int state = 0;
  unsigned long long id = 0;
  Graph graph = nullptr;
  if (int32_t status =
          driver.getCaptureInfo(stream, &state, &id, &graph, nullptr, nullptr))
    return status;
  if (state != kCaptureActive || module->capture == id)
    return QGEMM_OK;

  // The driver destroys a user object once the graph, its clones, their
  // executables and those executables' launches are all gone.
  using Owner = std::shared_ptr<SharedModule>;
  auto destroy = [](void *owner) { delete static_cast<Owner *>(owner); };
  auto *owner = new Owner(module);
  UserObject object = nullptr;
  if (int32_t status = driver.createUserObject(&object, owner, destroy, 1,
                                               kUserObjectNoDestructorSync)) {
    destroy(owner);
    return status;
  }
  if (int32_t status =
          driver.retainUserObject(graph, object, 1, kGraphUserObjectMove))
    return status;
  module->capture = id;
  return QGEMM_OK;
}

SharedModule::~SharedModule() { UnloadQueue::get().push(context, handle); }
