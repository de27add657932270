// A whole program's memory on a GPU. Each context has a copy of the globals,
// and heaps for temporaries. A heap serves one call at a time, and a freed
// block is reused at once, which the order of the call's stream makes safe.

#include "../Core/Heap.h"
#include "../Core/RunProgram.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "qgemm/Runtime/Errors.h"

#include <deque>
#include <map>
#include <mutex>

using namespace mlir::qgemm;

namespace {
struct ContextState;

struct GpuHeap : runtime::Heap {
  ContextState *owner = nullptr;
  /// Follows the last call's work.
  cuda::Event done = nullptr;
  /// Whether the GPU may still be doing that work.
  bool isBusy = false;
};

struct ContextState {
  void giveBack(GpuHeap *heap) {
    std::scoped_lock lock(heapMutex);
    idle.push_back(heap);
  }

  /// No call of the driver is made under the first, since its callbacks take
  /// that.
  std::mutex heapMutex, globalMutex;
  std::deque<GpuHeap> heaps;
  std::vector<GpuHeap *> idle;
  /// By the address of their initial values.
  std::map<const void *, void *> onGpu;
  std::map<const void *, std::vector<char>> onHost;
};

/// By the context's ID.
using ProgramState = std::map<unsigned long long, ContextState>;

/// One call. It asks the driver for nothing that the program does not need.
class Session final : public runtime::Memory {
public:
  Session(QGemmCall &call, std::span<const QGemmParameter> types,
          int64_t arguments, void *&state)
      : call(call), types(types), arguments(arguments), state(state) {}

  int32_t allocate(int64_t bytes, void *&memory) override;
  int32_t copy(void *to, const void *from, int64_t bytes) override {
    return driver.copyOnDeviceAsync(to, const_cast<void *>(from), bytes,
                                    call.stream);
  }
  /// Null unless the caller's memory is dense, and has that size.
  void *findResult(int64_t number, int64_t bytes) const {
    const QGemmTensor &tensor = call.tensors[arguments + number];
    auto [own, isDense] = runtime::measure(tensor, types[arguments + number]);
    return isDense && own == bytes ? tensor.data : nullptr;
  }
  void release(void *memory) {
    if (heap)
      heap->release(memory);
  }
  int32_t findGlobal(const void *initial, int64_t bytes, bool isOnGpu,
                     void *&copy);
  int32_t read(void *to, void *from, int64_t bytes);
  int32_t finish();

  void *getStream() const { return call.stream; }

private:
  int32_t findContext();
  /// `graph` stays null unless the stream is being captured.
  int32_t findCapture();
  int32_t refuseCapture(const char *reason);
  int32_t takeHeap();
  int32_t upload(const void *initial, int64_t bytes, void *&copy);

  const cuda::Driver &driver = cuda::Driver::get();
  QGemmCall &call;
  std::span<const QGemmParameter> types;
  int64_t arguments;
  void *&state;
  ContextState *context = nullptr;
  GpuHeap *heap = nullptr;
  cuda::Graph graph = nullptr;
};
} // namespace

int32_t Session::findContext() {
  static std::mutex mutex;
  // Never destroyed, since a host may call functions while it exits.
  static auto &programs = *new std::deque<ProgramState>;
  if (context)
    return QGEMM_OK;
  unsigned long long id = 0;
  if (int32_t status = driver.getContextId(nullptr, &id))
    return status;
  std::scoped_lock lock(mutex);
  if (!state)
    state = &programs.emplace_back();
  context = &(*static_cast<ProgramState *>(state))[id];
  return QGEMM_OK;
}

int32_t Session::findCapture() {
  // The legacy default stream cannot be captured.
  if (!call.stream)
    return QGEMM_OK;
  int mode = 0;
  unsigned long long id = 0;
  int32_t status =
      driver.getCaptureInfo(call.stream, &mode, &id, &graph, nullptr, nullptr);
  if (mode != cuda::kCaptureActive)
    graph = nullptr;
  return status;
}

int32_t Session::refuseCapture(const char *reason) {
  if (int32_t status = findCapture(); status || !graph)
    return status;
  return runtime::fail(QGEMM_BAD_ARGUMENT,
                       std::string("the call cannot be captured in a graph, "
                                   "because ") +
                           reason);
}

int32_t Session::takeHeap() {
  if (findContext() || findCapture())
    return QGEMM_DEVICE_ERROR;
  {
    std::scoped_lock lock(context->heapMutex);
    std::vector<GpuHeap *> &idle = context->idle;
    // A graph cannot wait for work outside it.
    auto found = std::find_if(idle.rbegin(), idle.rend(), [&](GpuHeap *each) {
      return !graph || !each->isBusy;
    });
    if (found == idle.rend()) {
      heap = &context->heaps.emplace_back();
      heap->owner = context;
    } else {
      heap = *found;
      idle.erase(std::next(found).base());
    }
  }
  return heap->isBusy ? driver.waitForEvent(call.stream, heap->done, 0)
                      : QGEMM_OK;
}

int32_t Session::allocate(int64_t bytes, void *&memory) {
  memory = nullptr;
  if (bytes == 0)
    return QGEMM_OK;
  if (int32_t status = heap ? QGEMM_OK : takeHeap())
    return status;
  int32_t status = QGEMM_OK;
  memory = heap->allocate(bytes, [&] {
    cuda::RelaxedCaptureMode relaxed;
    void *fresh = nullptr;
    status = driver.allocate(&fresh, bytes);
    return status ? nullptr : fresh;
  });
  if (memory)
    return QGEMM_OK;
  return status ? runtime::fail(QGEMM_DEVICE_ERROR,
                                "cannot allocate " + std::to_string(bytes) +
                                    " bytes on the GPU: " + qgemmGetLastError())
                : runtime::fail(QGEMM_BAD_ARGUMENT, runtime::kOutOfMemory);
}

/// It waits, so that a call on any other stream may read the copy.
int32_t Session::upload(const void *initial, int64_t bytes, void *&copy) {
  if (int32_t status = refuseCapture("it is the first to use the constants"))
    return status;
  cuda::RelaxedCaptureMode relaxed;
  void *memory = nullptr;
  if (driver.allocate(&memory, bytes))
    return QGEMM_DEVICE_ERROR;
  if (driver.copyToDeviceAsync(memory, initial, bytes, call.stream) ||
      driver.synchronizeStream(call.stream)) {
    std::string cause = qgemmGetLastError();
    driver.deallocate(memory);
    return runtime::fail(QGEMM_DEVICE_ERROR, cause);
  }
  copy = memory;
  return QGEMM_OK;
}

int32_t Session::findGlobal(const void *initial, int64_t bytes, bool isOnGpu,
                            void *&copy) {
  if (int32_t status = findContext(); status || bytes == 0)
    return status;
  std::scoped_lock lock(context->globalMutex);
  if (!isOnGpu) {
    const auto *first = static_cast<const char *>(initial);
    copy = context->onHost.try_emplace(initial, first, first + bytes)
               .first->second.data();
    return QGEMM_OK;
  }
  void *&known = context->onGpu[initial];
  int32_t status = known ? QGEMM_OK : upload(initial, bytes, known);
  copy = known;
  return status;
}

int32_t Session::read(void *to, void *from, int64_t bytes) {
  if (int32_t status = refuseCapture(
          "it waits for the GPU, to check an index or to read a number"))
    return status;
  cuda::RelaxedCaptureMode relaxed;
  if (bytes > 0 && driver.copyToHostAsync(to, from, bytes, call.stream))
    return QGEMM_DEVICE_ERROR;
  return driver.synchronizeStream(call.stream);
}

/// A heap that cannot be ordered after this call's work is never used again.
int32_t Session::finish() {
  if (!heap)
    return QGEMM_OK;
  cuda::RelaxedCaptureMode relaxed;
  if (graph) {
    heap->releaseAll();
    // The driver destroys this once the graph and its launches are all gone.
    auto destroy = [](void *own) {
      auto *heap = static_cast<GpuHeap *>(own);
      heap->owner->giveBack(heap);
    };
    cuda::UserObject object = nullptr;
    if (driver.createUserObject(&object, heap, destroy, 1,
                                cuda::kUserObjectNoDestructorSync))
      return QGEMM_DEVICE_ERROR;
    return driver.retainUserObject(graph, object, 1,
                                   cuda::kGraphUserObjectMove);
  }
  std::vector<void *> unused = heap->endCall();
  if (!unused.empty() && driver.synchronizeStream(call.stream))
    return QGEMM_DEVICE_ERROR;
  for (void *memory : unused)
    if (driver.deallocate(memory))
      return QGEMM_DEVICE_ERROR;
  if ((!heap->done &&
       driver.createEvent(&heap->done, cuda::kEventDisableTiming)) ||
      driver.recordEvent(heap->done, call.stream))
    return QGEMM_DEVICE_ERROR;
  heap->isBusy = true;
  context->giveBack(heap);
  return QGEMM_OK;
}

static thread_local Session *session = nullptr;

int32_t qgemmRtRunGpuProgram(QGemmHostCode findShapes, QGemmHostCode run,
                             const QGemmParameter *parameters,
                             int64_t arguments, int64_t results,
                             QGemmCall *call, void **state) {
  std::span types(parameters, arguments + results);
  Session own(*call, types, arguments, *state);
  session = &own;
  int32_t status =
      runtime::runProgram(findShapes, run, types, arguments, *call, own);
  session = nullptr;
  if (status == QGEMM_OK)
    return own.finish();
  std::string cause = qgemmGetLastError();
  own.finish();
  return runtime::fail(static_cast<QGemmStatus>(status), cause);
}

void *qgemmRtGetStream() { return session->getStream(); }

void *qgemmRtAllocateOnGpu(int64_t bytes, int64_t result) {
  void *memory = result < 0 ? nullptr : session->findResult(result, bytes);
  if (!memory)
    qgemmRtCheck(session->allocate(bytes, memory));
  return memory;
}

void qgemmRtFreeOnGpu(void *memory) { session->release(memory); }

void *qgemmRtFindGlobal(const void *initial, int64_t bytes, int64_t isOnGpu) {
  void *copy = nullptr;
  qgemmRtCheck(session->findGlobal(initial, bytes, isOnGpu != 0, copy));
  return copy;
}

int64_t qgemmRtReadFromGpu(void *address, int64_t bytes) {
  int64_t word = 0;
  qgemmRtCheck(session->read(&word, address, bytes));
  return word;
}
