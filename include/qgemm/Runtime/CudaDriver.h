// The part of the CUDA driver API that qgemm uses. It is declared here and
// opened at run time, so that neither building nor loading qgemm needs CUDA.

#ifndef QGEMM_RUNTIME_CUDADRIVER_H
#define QGEMM_RUNTIME_CUDADRIVER_H

#include "qgemm/Runtime/Runtime.h"

#include <cstddef>
#include <cstdint>

namespace mlir::qgemm::cuda {

using Context = void *;
using DevicePointer = void *;
using Event = void *;
using Function = void *;
using Graph = void *;
using GraphExec = void *;
using Module = void *;
using Stream = void *;
using UserObject = void *;

// Values of the driver's enumerations.
inline constexpr int kCaptureThreadLocal = 1, kStreamNonBlocking = 1;
inline constexpr int kCaptureRelaxed = 2, kCaptureActive = 1;
inline constexpr int kUserObjectNoDestructorSync = 1, kGraphUserObjectMove = 1;
inline constexpr int kEventDisableTiming = 2;
inline constexpr int kDeviceMultiprocessorCount = 16;
inline constexpr int kDeviceCapabilityMajor = 75, kDeviceCapabilityMinor = 76;
inline constexpr int kFunctionMaxDynamicSharedBytes = 8;
inline constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;
inline constexpr int kLaunchClusterDimension = 4,
                     kLaunchProgrammaticSerialization = 6;
inline constexpr int kMapInterleaveNone = 0, kMapFillZero = 0;
inline constexpr int kMapPromoteNone = 0;

/// CUlaunchAttribute.
struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

/// CUlaunchConfig.
struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned sharedBytes;
  Stream stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// A function of the driver, whatever its type.
class Symbol {
public:
  explicit Symbol(const char *name);

  bool exists() const { return address != nullptr; }

protected:
  int32_t reportMissing() const;
  int32_t reportFailure(int result) const;

  const char *name;
  void *address;
};

/// A call returns a QGemmStatus, and leaves the driver's name for a failure in
/// qgemmGetLastError. Without a driver, every call fails and says so.
template <typename... Arguments>
class Call : public Symbol {
public:
  using Symbol::Symbol;

  int32_t operator()(Arguments... arguments) const {
    if (!address)
      return reportMissing();
    int result = reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
    return result == 0 ? QGEMM_OK : reportFailure(result);
  }

  /// `function` returns a CUresult, as the driver's own does.
  void replace(int (*function)(Arguments...)) {
    address = reinterpret_cast<void *>(function);
  }
};

struct Driver {
  /// Opens the driver on first use, unless a ScopedDriver stands in for it.
  static const Driver &get();

  Call<unsigned> init{"cuInit"};
  Call<int *> getDriverVersion{"cuDriverGetVersion"};
  Call<int *> getDeviceCount{"cuDeviceGetCount"};
  Call<int *, int> getDevice{"cuDeviceGet"};
  Call<char *, int, int> getDeviceName{"cuDeviceGetName"};
  Call<int *, int, int> getDeviceAttribute{"cuDeviceGetAttribute"};

  Call<Context *, int> retainPrimaryContext{"cuDevicePrimaryCtxRetain"};
  Call<Context> pushContext{"cuCtxPushCurrent_v2"};
  Call<Context *> popContext{"cuCtxPopCurrent_v2"};
  Call<Context, unsigned long long *> getContextId{"cuCtxGetId"};
  Call<int *> getContextDevice{"cuCtxGetDevice"};
  Call<> synchronize{"cuCtxSynchronize"};

  Call<DevicePointer *, size_t> allocate{"cuMemAlloc_v2"};
  Call<DevicePointer> deallocate{"cuMemFree_v2"};
  Call<DevicePointer, const void *, size_t> copyToDevice{"cuMemcpyHtoD_v2"};
  Call<void *, DevicePointer, size_t> copyToHost{"cuMemcpyDtoH_v2"};
  Call<DevicePointer, const void *, size_t, Stream> copyToDeviceAsync{
      "cuMemcpyHtoDAsync_v2"};
  Call<void *, DevicePointer, size_t, Stream> copyToHostAsync{
      "cuMemcpyDtoHAsync_v2"};
  Call<DevicePointer, DevicePointer, size_t, Stream> copyOnDeviceAsync{
      "cuMemcpyDtoDAsync_v2"};

  Call<Event *, unsigned> createEvent{"cuEventCreate"};
  Call<Event> destroyEvent{"cuEventDestroy_v2"};
  Call<Event, Stream> recordEvent{"cuEventRecord"};
  Call<float *, Event, Event> getElapsedTime{"cuEventElapsedTime"};

  Call<Stream *, unsigned> createStream{"cuStreamCreate"};
  Call<Stream> destroyStream{"cuStreamDestroy_v2"};
  Call<Stream> synchronizeStream{"cuStreamSynchronize"};
  Call<Stream, Event, unsigned> waitForEvent{"cuStreamWaitEvent"};
  Call<Stream, int> beginCapture{"cuStreamBeginCapture_v2"};
  Call<Stream, Graph *> endCapture{"cuStreamEndCapture"};
  Call<Stream, int *, unsigned long long *, Graph *, void **, size_t *>
      getCaptureInfo{"cuStreamGetCaptureInfo_v2"};
  Call<int *> exchangeCaptureMode{"cuThreadExchangeStreamCaptureMode"};
  Call<UserObject *, void *, void (*)(void *), unsigned, unsigned>
      createUserObject{"cuUserObjectCreate"};
  Call<Graph, UserObject, unsigned, unsigned> retainUserObject{
      "cuGraphRetainUserObject"};
  Call<Graph> destroyGraph{"cuGraphDestroy"};
  Call<GraphExec *, Graph, unsigned long long> instantiateGraph{
      "cuGraphInstantiateWithFlags"};
  Call<GraphExec, Stream> launchGraph{"cuGraphLaunch"};
  Call<GraphExec> destroyGraphExec{"cuGraphExecDestroy"};

  Call<Module *, const void *, unsigned, int *, void **> loadModule{
      "cuModuleLoadDataEx"};
  Call<Module> unloadModule{"cuModuleUnload"};
  Call<Function *, Module, const char *> getFunction{"cuModuleGetFunction"};
  Call<Function, int, int> setFunctionAttribute{"cuFuncSetAttribute"};
  Call<int *, Function, int, size_t> getBlocksPerMultiprocessor{
      "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  Call<int *, Function, const LaunchConfig *> getActiveClusters{
      "cuOccupancyMaxActiveClusters"};
  Call<const LaunchConfig *, Function, void **, void **> launch{
      "cuLaunchKernelEx"};

  Call<void *, int, uint32_t, DevicePointer, const uint64_t *, const uint64_t *,
       const uint32_t *, const uint32_t *, int, int, int, int>
      encodeTensorMap{"cuTensorMapEncodeTiled"};
};

/// While it lives, this thread's calls go to another table than the driver's.
class ScopedDriver {
public:
  explicit ScopedDriver(const Driver &driver);
  ~ScopedDriver();
  ScopedDriver(const ScopedDriver &) = delete;
  ScopedDriver &operator=(const ScopedDriver &) = delete;

private:
  const Driver *previous;
};

/// Whether there is a driver that this process has not initialized. Once it
/// has, no child that it forks can use CUDA.
bool isUninitialized();

/// While it lives, this thread may do one-time setup that the driver would
/// refuse because some stream is being captured.
class RelaxedCaptureMode {
public:
  RelaxedCaptureMode() { Driver::get().exchangeCaptureMode(&mode); }
  ~RelaxedCaptureMode() { Driver::get().exchangeCaptureMode(&mode); }
  RelaxedCaptureMode(const RelaxedCaptureMode &) = delete;
  RelaxedCaptureMode &operator=(const RelaxedCaptureMode &) = delete;

private:
  int mode = kCaptureRelaxed;
};

/// Gives the kernel with this number an image of its own, which must outlive
/// `module`, and loads that into the current context now. Several threads may
/// do so at once.
int32_t load(QGemmGpuModule &module, int32_t index, const void *image);

/// Frees the runtime's state, without calling the driver. A later load unloads
/// the kernels, unless a CUDA graph that captured them still exists.
void release(QGemmGpuModule &module);

} // namespace mlir::qgemm::cuda

#endif // QGEMM_RUNTIME_CUDADRIVER_H
