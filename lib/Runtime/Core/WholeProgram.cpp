#include "qgemm/Runtime/WholeProgram.h"

#include "qgemm/Runtime/Errors.h"

#include <algorithm>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

using namespace mlir::qgemm;

static constexpr int64_t kMaxSize = int64_t{1} << 30;
static constexpr int64_t kMaxBytes = int64_t{1} << 48;

namespace {
/// Fresh memory from the system would cost a page fault for every 4 KiB.
class Heap {
public:
  ~Heap() {
    for (Block block : idle)
      std::free(block.memory);
  }

  /// Null if there is no memory.
  void *allocate(int64_t bytes) {
    if (bytes < 0 || bytes > kMaxBytes)
      return nullptr;
    // The block that was freed last is the likeliest to be in a cache.
    auto found = std::find_if(idle.rbegin(), idle.rend(), [&](Block block) {
      return bytes <= block.bytes && block.bytes <= bytes + bytes / 4;
    });
    Block block{nullptr, bytes};
    if (found != idle.rend()) {
      block = *found;
      idle.erase(std::next(found).base());
    } else if (block.memory = std::malloc(bytes + 1); !block.memory) {
      return nullptr;
    }
    block.isStale = false;
    live.push_back(block);
    return block.memory;
  }

  void release(void *memory) {
    auto found = std::find_if(live.rbegin(), live.rend(), [&](Block block) {
      return block.memory == memory;
    });
    if (found == live.rend())
      return;
    idle.push_back(*found);
    live.erase(std::next(found).base());
  }

  /// Keeps only what this call has used.
  void endCall() {
    if (live.empty() && std::ranges::all_of(idle, &Block::isStale))
      return;
    for (Block block : idle)
      if (block.isStale)
        std::free(block.memory);
      else
        live.push_back(block);
    idle.clear();
    std::swap(idle, live);
    for (Block &block : idle)
      block.isStale = true;
  }

private:
  struct Block {
    void *memory;
    int64_t bytes;
    bool isStale = false;
  };

  std::vector<Block> live, idle;
};

/// One thread's call.
struct Frame {
  Heap heap;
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

static constexpr const char *kOutOfMemory =
    "there is not enough memory for a tensor of these sizes";

void *qgemmRtAllocate(int64_t bytes) {
  void *memory = frame.heap.allocate(bytes);
  if (!memory)
    qgemmRtFail(kOutOfMemory);
  return memory;
}

void qgemmRtFree(void *memory) { frame.heap.release(memory); }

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

/// The bytes of a dense copy, and whether the tensor is one.
static std::pair<int64_t, bool> measure(const QGemmTensor &tensor,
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
static void forEachRun(const QGemmTensor &tensor, const QGemmParameter &type,
                       Copy copy) {
  auto [bytes, isDense] = measure(tensor, type);
  int64_t run =
      isDense ? bytes : tensor.shape[type.rank - 1] * type.elementBytes;
  for (int64_t done = 0; done < bytes; done += run) {
    int64_t offset = 0, row = done / run;
    for (int64_t axis = type.rank - 2; axis >= 0; row /= tensor.shape[axis--])
      offset += row % tensor.shape[axis] * tensor.strides[axis];
    copy(static_cast<char *>(tensor.data) + offset * type.elementBytes, done,
         run);
  }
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
                       int64_t arguments, QGemmCall &call) {
  frame.dense.assign(call.tensors, call.tensors + arguments);
  for (int64_t i = 0; i < arguments; ++i) {
    auto [bytes, isDense] = measure(call.tensors[i], types[i]);
    if (isDense)
      continue;
    auto *copy = static_cast<char *>(frame.heap.allocate(bytes));
    if (!copy)
      return runtime::fail(QGEMM_BAD_ARGUMENT, kOutOfMemory);
    frame.dense[i].data = copy;
    forEachRun(call.tensors[i], types[i],
               [&](char *own, int64_t at, int64_t count) {
                 std::memcpy(copy + at, own, count);
               });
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
    forEachRun(call.tensors[i], types[i],
               [&](char *own, int64_t at, int64_t count) {
                 std::memcpy(own, result + at, count);
               });
  }
  return QGEMM_OK;
}

int32_t qgemmRtRunProgram(QGemmHostCode findShapes, QGemmHostCode run,
                          const QGemmParameter *parameters, int64_t arguments,
                          int64_t results, QGemmCall *call) {
  std::span types(parameters, arguments + results);
  frame.words.resize(results * (1 + QGEMM_MAX_RANK));
  int32_t status = settleShapes(findShapes, types, arguments, *call);
  if (call->isQuery)
    call->workspaceBytes = 0;
  else if (status == QGEMM_OK)
    status = compute(run, types, arguments, *call);
  frame.heap.endCall();
  return status;
}
