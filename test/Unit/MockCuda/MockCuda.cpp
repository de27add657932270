#include "MockCuda.h"

#include "qgemm/Runtime/CudaDriver.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <unistd.h>
#include <utility>

using mlir::qgemm::cuda::LaunchConfig;

namespace {
enum Result {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidDevice = 101,
  InvalidContext = 201,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  CaptureUnsupported = 900
};

struct UserObject {
  void *pointer;
  void (*destroy)(void *);
};

/// It stands for its executables too.
struct Graph {
  std::vector<UserObject> objects;
  int references = 1;
};

struct Kernel {
  std::string name;
  unsigned maxSharedBytes = 48 * 1024;
};
} // namespace

static constexpr int kMultiprocessors = 132, kSharedBytes = 227 * 1024;

static thread_local std::vector<void *> contexts;
static std::vector<std::string> trace;
static std::deque<Kernel> kernels;
/// The process that called cuInit. Its children cannot.
static pid_t initializedIn = 0;
/// The graph that each stream is being captured into.
static std::map<void *, Graph *> captures;
static unsigned long long captureCount = 0;
static thread_local int captureMode = 0;

std::vector<std::string> takeMockCudaTrace() {
  return std::exchange(trace, {});
}

template <typename... Values>
static Result record(const char *format, Values... values) {
  char line[256];
  std::snprintf(line, sizeof(line), format, values...);
  if (std::getenv("MOCK_CUDA_TRACE"))
    std::fprintf(stderr, "cuda: %s\n", line);
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  trace.emplace_back(line);
  return Success;
}

/// Runs a function that needs a current context.
template <typename Body>
static Result inContext(Body body) {
  return contexts.empty() ? InvalidContext : body();
}

template <typename T, typename Value>
static Result give(T *result, Value value) {
  *result = value;
  return Success;
}

static Result copy(void *to, const void *from, size_t bytes) {
  return inContext([&] {
    std::memcpy(to, from, bytes);
    return Success;
  });
}

/// Whether this thread must keep away from calls that are unsafe in a capture.
static bool isHeldByCapture() {
  return !captures.empty() && captureMode != mlir::qgemm::cuda::kCaptureRelaxed;
}

static int getDriverVersion() {
  const char *chosen = std::getenv("MOCK_CUDA_VERSION");
  return std::stoi(chosen ? chosen : "13000");
}

static void release(Graph *graph) {
  if (--graph->references > 0)
    return;
  for (UserObject &object : graph->objects)
    object.destroy(object.pointer);
  delete graph;
}

static Result needContext() {
  return contexts.empty() ? InvalidContext : Success;
}

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names.
#pragma GCC visibility push(default)
extern "C" {

Result cuGetErrorName(Result result, const char **name) {
  return give(name, result == OutOfMemory      ? "CUDA_ERROR_OUT_OF_MEMORY"
                    : result == InvalidDevice  ? "CUDA_ERROR_INVALID_DEVICE"
                    : result == InvalidContext ? "CUDA_ERROR_INVALID_CONTEXT"
                    : result == InvalidPtx     ? "CUDA_ERROR_INVALID_PTX"
                                               : "CUDA_ERROR_INVALID_VALUE");
}
Result cuGetErrorString(Result, const char **text) {
  return give(text, "mock");
}

Result cuInit(unsigned flags) {
  if (initializedIn != 0 && initializedIn != getpid())
    return NotInitialized;
  return flags == 0 ? give(&initializedIn, getpid()) : InvalidValue;
}
Result cuDriverGetVersion(int *version) {
  return give(version, getDriverVersion());
}
Result cuDeviceGetCount(int *count) {
  return initializedIn == getpid() ? give(count, 1) : NotInitialized;
}
Result cuDeviceGet(int *device, int ordinal) {
  return ordinal == 0 ? give(device, 0) : InvalidDevice;
}
Result cuDeviceGetName(char *name, int bytes, int) {
  std::snprintf(name, bytes, "Mock GPU");
  return Success;
}
Result cuDeviceGetAttribute(int *value, int attribute, int) {
  const char *chosen = std::getenv("MOCK_CUDA_CAPABILITY");
  int capability = std::stoi(chosen ? chosen : "90");
  return attribute == 16   ? give(value, kMultiprocessors)
         : attribute == 75 ? give(value, capability / 10)
         : attribute == 76 ? give(value, capability % 10)
                           : InvalidValue;
}

Result cuDevicePrimaryCtxRetain(void **context, int) {
  return isHeldByCapture() ? CaptureUnsupported : give(context, &kernels);
}
Result cuCtxPushCurrent_v2(void *context) {
  contexts.push_back(context);
  return Success;
}
Result cuCtxPopCurrent_v2(void **context) {
  return inContext([&] {
    *context = contexts.back();
    contexts.pop_back();
    return Success;
  });
}
Result cuCtxGetId(void *, unsigned long long *id) {
  return inContext(
      [&] { return give(id, reinterpret_cast<uintptr_t>(contexts.back())); });
}
Result cuCtxGetDevice(int *device) {
  return inContext([&] { return give(device, 0); });
}
Result cuCtxSynchronize() { return needContext(); }

Result cuMemAlloc_v2(void **memory, size_t bytes) {
  return inContext([&] {
    if (bytes == 0)
      return InvalidValue;
    return posix_memalign(memory, 256, bytes) == 0 ? Success : OutOfMemory;
  });
}
Result cuMemFree_v2(void *memory) {
  return inContext([&] {
    std::free(memory);
    return Success;
  });
}
Result cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) {
  return copy(to, from, bytes);
}
Result cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes) {
  return copy(to, from, bytes);
}
Result cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *) {
  record("copy %zu bytes", bytes);
  return copy(to, from, bytes);
}
Result cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *) {
  return copy(to, from, bytes);
}
Result cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *) {
  return copy(to, from, bytes);
}

Result cuEventCreate(void **event, unsigned) {
  return inContext([&] { return give(event, &trace); });
}
Result cuEventDestroy_v2(void *) { return Success; }
Result cuEventRecord(void *, void *) { return needContext(); }
Result cuEventElapsedTime(float *milliseconds, void *, void *) {
  return give(milliseconds, 250.0F);
}

Result cuStreamCreate(void **stream, unsigned) {
  return inContext([&] { return give(stream, &trace); });
}
Result cuStreamDestroy_v2(void *) { return record("%s", "destroy stream"); }
Result cuStreamSynchronize(void *) { return needContext(); }
Result cuStreamWaitEvent(void *stream, void *event, unsigned) {
  return !event || captures.contains(stream) ? InvalidValue
                                             : record("%s", "wait for event");
}
Result cuStreamBeginCapture_v2(void *stream, int) {
  if (!stream)
    return InvalidValue;
  captures[stream] = new Graph;
  ++captureCount;
  return record("%s", "begin capture");
}
Result cuStreamEndCapture(void *stream, Graph **graph) {
  *graph = captures.extract(stream).mapped();
  return record("%s", "end capture");
}
Result cuStreamGetCaptureInfo_v2(void *stream, int *state,
                                 unsigned long long *id, Graph **graph, void **,
                                 size_t *) {
  *id = captureCount;
  *graph = captures.contains(stream) ? captures[stream] : nullptr;
  return give(state, *graph ? 1 : 0);
}
Result cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, captureMode);
  return Success;
}
Result cuUserObjectCreate(UserObject **object, void *pointer,
                          void (*destroy)(void *), unsigned count,
                          unsigned flags) {
  return count == 1 && flags == 1
             ? give(object, new UserObject{pointer, destroy})
             : InvalidValue;
}
Result cuGraphRetainUserObject(Graph *graph, UserObject *object, unsigned,
                               unsigned) {
  graph->objects.push_back(*object);
  delete object;
  return record("%s", "retain in graph");
}
Result cuGraphDestroy(Graph *graph) {
  release(graph);
  return record("%s", "destroy graph");
}
Result cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, uint64_t) {
  return inContext([&] {
    ++graph->references;
    return give(executable, graph);
  });
}
Result cuGraphLaunch(void *executable, void *) {
  return executable ? needContext() : InvalidValue;
}
Result cuGraphExecDestroy(Graph *executable) {
  release(executable);
  return record("%s", "destroy executable");
}

Result cuModuleLoadDataEx(void **module, const char *image, unsigned,
                          const int *, void **values) {
  return inContext([&] {
    bool isCubin = std::strncmp(image, "\177ELF", 4) == 0;
    if (!isCubin && !std::strstr(image, ".version")) {
      std::snprintf(static_cast<char *>(values[0]),
                    reinterpret_cast<size_t>(values[1]), "no .version");
      return InvalidPtx;
    }
    if (isHeldByCapture())
      return CaptureUnsupported;
    if (std::strstr(image, ".version 8.6") && getDriverVersion() < 12070)
      return UnsupportedPtxVersion;
    *module = &kernels;
    return record("load %s", isCubin ? "cubin" : "ptx");
  });
}
Result cuModuleUnload(void *) {
  return isHeldByCapture() ? CaptureUnsupported : record("%s", "unload");
}
Result cuModuleGetFunction(Kernel **kernel, void *, const char *name) {
  *kernel = &kernels.emplace_back(name);
  return record("find %s", name);
}
Result cuFuncSetAttribute(Kernel *kernel, int attribute, int value) {
  return attribute == 8 && value <= kSharedBytes
             ? give(&kernel->maxSharedBytes, value)
             : InvalidValue;
}
Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Kernel *,
                                                   int threads, size_t bytes) {
  return give(blocks, std::min<int>(2048 / threads,
                                    (kSharedBytes + 1024) / (bytes + 1024)));
}
Result cuOccupancyMaxActiveClusters(int *clusters, Kernel *,
                                    const LaunchConfig *config) {
  // Clusters leave some multiprocessors unused.
  return give(clusters, (kMultiprocessors - 4) / config->attributes->value[0]);
}
Result cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel, void **,
                        void **) {
  return inContext([&] {
    if (config->grid[0] == 0 || config->grid[0] > INT32_MAX ||
        config->block[0] > 1024 || config->sharedBytes > kernel->maxSharedBytes)
      return InvalidValue;
    if (config->attributeCount == 1 && config->attributes->id == 6 &&
        config->attributes->value[0] == 1)
      record("%s", "start early");
    return record("launch %s: %u blocks of %u, %u bytes", kernel->name.c_str(),
                  config->grid[0], config->block[0], config->sharedBytes);
  });
}

Result cuTensorMapEncodeTiled(void *map, int type, uint32_t rank, void *data,
                              const uint64_t *shape, const uint64_t *strides,
                              const uint32_t *box, const uint32_t *, int,
                              int swizzle, int, int) {
  constexpr unsigned kElementBytes[] = {1, 2, 4, 4, 8};
  unsigned boxBytes = box[0] * kElementBytes[type];
  unsigned swizzleBytes = swizzle == 0 ? 0 : 16 << swizzle;
  bool isStack = rank == 3 && strides[1] % 16 == 0 && box[2] == 1;
  if ((rank != 2 && !isStack) || reinterpret_cast<uintptr_t>(map) % 128 != 0 ||
      reinterpret_cast<uintptr_t>(data) % 16 != 0 || strides[0] % 16 != 0 ||
      shape[0] == 0 || shape[1] == 0 || box[0] > 256 || box[1] > 256 ||
      boxBytes % 16 != 0 || (swizzle != 0 && boxBytes > swizzleBytes))
    return InvalidValue;
  if (isStack)
    record("stack of %lu, every %lu", shape[2], strides[1]);
  return record("map %lux%lu of %u bytes, stride %lu, box %ux%u, swizzle %u",
                shape[1], shape[0], kElementBytes[type], strides[0], box[1],
                box[0], swizzleBytes);
}

} // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
