#include "qgemm/Runtime/WholeProgram.h"

#include "Heap.h"
#include "RunProgram.h"
#include "qgemm/Runtime/Errors.h"

#include <algorithm>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

using namespace mlir::qgemm;
using runtime::kMaxBytes;
using runtime::kOutOfMemory;
using runtime::measure;

static constexpr int64_t kMaxSize = int64_t{1} << 30;

namespace {
/// Fresh memory from the system would cost a page fault for every 4 KiB.
class HostMemory final : public runtime::Memory {
public:
  ~HostMemory() { heap.forEachIdle(std::free); }

  int32_t allocate(int64_t bytes, void *&memory) override {
    memory = heap.allocate(bytes, [&] { return std::malloc(bytes + 1); });
    return memory ? QGEMM_OK : runtime::fail(QGEMM_BAD_ARGUMENT, kOutOfMemory);
  }
  int32_t copy(void *to, const void *from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
    return QGEMM_OK;
  }

  runtime::Heap heap;
};

/// One thread's call.
struct Frame {
  HostMemory memory;
  /// Only generated code, which has nothing to destroy, is jumped over.
  std::jmp_buf exit;
  int32_t status = QGEMM_OK;
  std::vector<QGemmTensor> dense;
  std::vector<int64_t> words;
};
} // namespace

static thread_local Frame frame;

int32_t qgemmRtCheck(int32_t status) {
  if (status == QGEMM_OK)
    return status;
  frame.status = status;
  std::longjmp(frame.exit, 1);
}

void qgemmRtFail(const char *reason) {
  frame.status = runtime::fail(QGEMM_BAD_ARGUMENT, reason);
  std::longjmp(frame.exit, 1);
}

void *qgemmRtAllocate(int64_t bytes) {
  void *memory = nullptr;
  qgemmRtCheck(frame.memory.allocate(bytes, memory));
  return memory;
}

void qgemmRtFree(void *memory) { frame.memory.heap.release(memory); }

static int32_t runGuarded(QGemmHostCode code, const QGemmTensor *arguments) {
  if (setjmp(frame.exit) != 0)
    return frame.status;
  code(arguments, frame.words.data());
  return QGEMM_OK;
}

/// `wanted` is negative where any size will do.
static int32_t checkShape(const char *kind, int64_t number,
                          const int64_t *found, const int64_t *wanted,
                          const QGemmParameter &type) {
  auto bytes = static_cast<double>(type.elementBytes);
  for (int64_t axis = 0; axis < type.rank; ++axis) {
    bytes *= static_cast<double>(found[axis]);
    bool isFree = wanted[axis] < 0;
    if (isFree ? found[axis] < 0 || found[axis] > kMaxSize
               : found[axis] != wanted[axis])
      return runtime::fail(
          QGEMM_BAD_ARGUMENT,
          "size " + std::to_string(axis) + " of " + kind + " " +
              std::to_string(number) + " is " + std::to_string(found[axis]) +
              ", but must be " +
              (isFree ? "from 0 to 2^30" : std::to_string(wanted[axis])));
  }
  return bytes > kMaxBytes ? runtime::fail(QGEMM_BAD_ARGUMENT, kOutOfMemory)
                           : QGEMM_OK;
}

std::pair<int64_t, bool> runtime::measure(const QGemmTensor &tensor,
                                          const QGemmParameter &type) {
  int64_t count = 1;
  bool isDense = true;
  for (int64_t axis = type.rank - 1; axis >= 0; --axis) {
    isDense &= tensor.shape[axis] == 1 || tensor.strides[axis] == count;
    count *= tensor.shape[axis];
  }
  return {count * type.elementBytes, isDense || count == 0};
}

/// Calls `copy` with each run of the tensor's bytes, and its dense offset.
template <typename Copy>
static int32_t forEachRun(const QGemmTensor &tensor, const QGemmParameter &type,
                          Copy copy) {
  auto [bytes, isDense] = measure(tensor, type);
  int64_t run =
      isDense ? bytes : tensor.shape[type.rank - 1] * type.elementBytes;
  for (int64_t done = 0; done < bytes; done += run) {
    int64_t offset = 0, row = done / run;
    for (int64_t axis = type.rank - 2; axis >= 0; row /= tensor.shape[axis--])
      offset += row % tensor.shape[axis] * tensor.strides[axis];
    if (int32_t status =
            copy(static_cast<char *>(tensor.data) + offset * type.elementBytes,
                 done, run))
      return status;
  }
  return QGEMM_OK;
}

static int32_t settleShapes(QGemmHostCode findShapes,
                            std::span<const QGemmParameter> types,
                            int64_t arguments, QGemmCall &call) {
  for (int64_t i = 0; i < arguments; ++i)
    if (int32_t status = checkShape("argument", i, call.tensors[i].shape,
                                    types[i].shape, types[i]))
      return status;
  if (int32_t status = runGuarded(findShapes, call.tensors))
    return status;
  const int64_t *sizes = frame.words.data();
  for (int64_t i = arguments; i < std::ssize(types); sizes += types[i++].rank) {
    if (int32_t status = checkShape("result", i - arguments, sizes,
                                    types[i].shape, types[i]))
      return status;
    if (call.isQuery)
      std::copy_n(sizes, types[i].rank, call.tensors[i].shape);
    else if (int32_t status =
                 checkShape("result", i - arguments, call.tensors[i].shape,
                            sizes, types[i]))
      return status;
  }
  return QGEMM_OK;
}

static int32_t compute(QGemmHostCode run, std::span<const QGemmParameter> types,
                       int64_t arguments, QGemmCall &call,
                       runtime::Memory &memory) {
  frame.dense.assign(call.tensors, call.tensors + arguments);
  for (int64_t i = 0; i < arguments; ++i) {
    auto [bytes, isDense] = measure(call.tensors[i], types[i]);
    if (isDense)
      continue;
    void *&copy = frame.dense[i].data;
    auto gather = [&](char *own, int64_t at, int64_t count) {
      return memory.copy(static_cast<char *>(copy) + at, own, count);
    };
    if (int32_t status = memory.allocate(bytes, copy))
      return status;
    if (int32_t status = forEachRun(call.tensors[i], types[i], gather))
      return status;
  }
  if (int32_t status = runGuarded(run, frame.dense.data()))
    return status;
  const int64_t *words = frame.words.data();
  for (int64_t i = arguments; i < std::ssize(types);
       words += 1 + types[i++].rank) {
    if (int32_t status = checkShape("result", i - arguments,
                                    call.tensors[i].shape, words + 1, types[i]))
      return status;
    const char *result = nullptr;
    std::memcpy(&result, words, sizeof(result));
    auto scatter = [&](char *own, int64_t at, int64_t count) -> int32_t {
      return own == result + at ? QGEMM_OK
                                : memory.copy(own, result + at, count);
    };
    if (int32_t status = forEachRun(call.tensors[i], types[i], scatter))
      return status;
  }
  return QGEMM_OK;
}

int32_t runtime::runProgram(QGemmHostCode findShapes, QGemmHostCode run,
                            std::span<const QGemmParameter> types,
                            int64_t arguments, QGemmCall &call,
                            Memory &memory) {
  frame.words.resize((types.size() - arguments) * (1 + QGEMM_MAX_RANK));
  int32_t status = settleShapes(findShapes, types, arguments, call);
  if (call.isQuery)
    call.workspaceBytes = 0;
  else if (status == QGEMM_OK)
    status = compute(run, types, arguments, call, memory);
  for (void *unused : frame.memory.heap.endCall())
    std::free(unused);
  return status;
}

int32_t qgemmRtRunProgram(QGemmHostCode findShapes, QGemmHostCode run,
                          const QGemmParameter *parameters, int64_t arguments,
                          int64_t results, QGemmCall *call) {
  return runtime::runProgram(findShapes, run,
                             std::span(parameters, arguments + results),
                             arguments, *call, frame.memory);
}
