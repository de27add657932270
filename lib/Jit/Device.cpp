#include "qgemm/Jit/Device.h"

#include "Status.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "llvm/ADT/ScopeExit.h"

#include <map>
#include <mutex>

using namespace mlir::qgemm;
using llvm::Error;
using llvm::Expected;

Expected<const Device &> Device::get(int ordinal) {
  static std::mutex mutex;
  // Never destroyed, since a host may call programs while it exits.
  static auto &devices = *new std::map<int, const Device *>;
  std::scoped_lock lock(mutex);
  if (auto known = devices.find(ordinal); known != devices.end())
    return *known->second;

  const cuda::Driver &driver = cuda::Driver::get();
  cuda::RelaxedCaptureMode relaxed;
  int handle = 0, major = 0, minor = 0;
  char name[256] = "";
  if (driver.init(0) || driver.getDevice(&handle, ordinal) ||
      driver.getDeviceName(name, sizeof(name), handle) ||
      driver.getDeviceAttribute(&major, cuda::kDeviceCapabilityMajor, handle) ||
      driver.getDeviceAttribute(&minor, cuda::kDeviceCapabilityMinor, handle))
    return llvm::createStringError("cannot use GPU " + llvm::Twine(ordinal) +
                                   ": " + qgemmGetLastError());
  auto *device = new Device;
  device->handle = handle;
  device->name = name;
  device->computeCapability = major * 10 + minor;
  devices[ordinal] = device;
  return *device;
}

bool Device::canRun(const Target &target) const {
  return target.isGpu() &&
         (target.runsOnNewerGpus
              ? computeCapability >= target.computeCapability
              : computeCapability == target.computeCapability);
}

Error Device::withContext(llvm::function_ref<Error()> work) const {
  const cuda::Driver &driver = cuda::Driver::get();
  cuda::Context primary = context;
  if (!primary) {
    // Threads that race here get the same context, which is never released.
    cuda::RelaxedCaptureMode relaxed;
    if (Error error = toError(driver.retainPrimaryContext(&primary, handle)))
      return error;
    context = primary;
  }
  if (Error error = toError(driver.pushContext(primary)))
    return error;
  llvm::scope_exit restore([&] { driver.popContext(&primary); });
  return work();
}

Error Device::synchronize() const {
  return withContext([] { return toError(cuda::Driver::get().synchronize()); });
}

Error Device::copyToHost(void *destination, void *source, size_t bytes) const {
  if (bytes == 0)
    return Error::success();
  return withContext([&] {
    return toError(cuda::Driver::get().copyToHost(destination, source, bytes));
  });
}

Expected<double> Device::time(llvm::function_ref<Error()> launch) const {
  const cuda::Driver &driver = cuda::Driver::get();
  float milliseconds = 0;
  Error error = withContext([&]() -> Error {
    cuda::Event start = nullptr, stop = nullptr;
    llvm::scope_exit destroy([&] {
      for (cuda::Event event : {start, stop})
        if (event)
          driver.destroyEvent(event);
    });
    if (driver.createEvent(&start, 0) || driver.createEvent(&stop, 0) ||
        driver.recordEvent(start, nullptr))
      return toError(QGEMM_DEVICE_ERROR);
    if (Error error = launch())
      return error;
    if (driver.recordEvent(stop, nullptr) || driver.synchronize())
      return toError(QGEMM_DEVICE_ERROR);
    return toError(driver.getElapsedTime(&milliseconds, start, stop));
  });
  if (error)
    return error;
  return milliseconds * 1e-3;
}

Expected<DeviceBuffer> DeviceBuffer::allocate(const Device &device,
                                              size_t bytes) {
  void *memory = nullptr;
  // The driver refuses to allocate nothing.
  if (bytes == 0)
    return DeviceBuffer(device, memory, bytes);
  if (Error error = device.withContext([&] {
        return toError(cuda::Driver::get().allocate(&memory, bytes));
      }))
    return llvm::createStringError(
        "cannot allocate " + llvm::Twine(bytes) +
        " bytes on the GPU: " + toString(std::move(error)));
  return DeviceBuffer(device, memory, bytes);
}

void DeviceBuffer::Deleter::operator()(void *memory) const {
  // This fails only after a fault, which synchronize or a copy has reported.
  consumeError(device->withContext(
      [&] { return toError(cuda::Driver::get().deallocate(memory)); }));
}

Error DeviceBuffer::copyFromHost(const void *source) {
  if (!memory)
    return Error::success();
  return getDevice().withContext([&] {
    return toError(cuda::Driver::get().copyToDevice(data(), source, bytes));
  });
}

Error DeviceBuffer::copyToHost(void *destination) const {
  return getDevice().copyToHost(destination, data(), bytes);
}
