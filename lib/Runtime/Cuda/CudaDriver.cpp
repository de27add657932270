// Finds the driver's functions, and words their failures.

#include "qgemm/Runtime/CudaDriver.h"

#include "qgemm/Runtime/Errors.h"

#include <dlfcn.h>
#include <utility>

using namespace mlir::qgemm;

namespace {
struct Library {
  static const Library &get() {
    // Never destroyed: other libraries' destructors may still call us.
    static const auto *library = new Library;
    return *library;
  }
  void *find(const char *name) const {
    return handle ? dlsym(handle, name) : nullptr;
  }

  void *handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  std::string whyMissing = handle ? "" : dlerror();
};
} // namespace

cuda::Symbol::Symbol(const char *name)
    : name(name), address(Library::get().find(name)) {}

int32_t cuda::Symbol::reportMissing() const {
  const Library &library = Library::get();
  if (!library.handle)
    return runtime::fail(QGEMM_DEVICE_ERROR,
                         "no NVIDIA driver (" + library.whyMissing + ")");
  return runtime::fail(QGEMM_DEVICE_ERROR,
                       std::string("the NVIDIA driver is too old: it lacks ") +
                           name);
}

int32_t cuda::Symbol::reportFailure(int result) const {
  auto describe = [&](const char *function, std::string otherwise) {
    auto *getText = reinterpret_cast<int (*)(int, const char **)>(
        Library::get().find(function));
    const char *text = nullptr;
    return getText && getText(result, &text) == 0 ? text : std::move(otherwise);
  };
  return runtime::fail(
      QGEMM_DEVICE_ERROR,
      std::string(name) + " failed with " +
          describe("cuGetErrorName", "error " + std::to_string(result)) + " (" +
          describe("cuGetErrorString", "unknown") + ")");
}

static thread_local const cuda::Driver *scopedDriver = nullptr;

const cuda::Driver &cuda::Driver::get() {
  static const Driver driver;
  return scopedDriver ? *scopedDriver : driver;
}

cuda::ScopedDriver::ScopedDriver(const Driver &driver)
    : previous(std::exchange(scopedDriver, &driver)) {}

cuda::ScopedDriver::~ScopedDriver() { scopedDriver = previous; }

bool cuda::isUninitialized() {
  const Driver &driver = Driver::get();
  int count = 0;
  return driver.init.exists() && driver.getDeviceCount(&count) != QGEMM_OK;
}
