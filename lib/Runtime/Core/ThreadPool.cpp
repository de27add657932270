// The threads of CPU kernels. They are our own because a host such as PyTorch
// brings an OpenMP runtime, and two of those in one process fight.

#include "Cores.h"
#include "Mailbox.h"
#include "qgemm/Runtime/Runtime.h"

#include <algorithm>
#include <cfenv>
#include <deque>
#include <pthread.h>
#include <sched.h>

using namespace mlir::qgemm::runtime;

/// A thread must save several times the cost of a fork and join.
static constexpr int64_t kMinNanosecondsPerThread = 8000;
/// Tasks may use 1 MiB. Thread-local storage comes out of the stack too.
static constexpr size_t kStackBytes = size_t{4} << 20;
static constexpr size_t kCacheLineBytes = 64;

static std::atomic<int32_t> threadLimit = 0;
static thread_local QGemmParallelFor hostParallelFor = nullptr;
static thread_local void *hostThreads = nullptr;

namespace {
class Pool;

/// One thread's place in the pool. The caller has the first.
struct Seat {
  Pool *pool;
  int64_t index;
  pthread_t thread;
  alignas(kCacheLineBytes) Mailbox mailbox;
  /// What is left of this thread's share of the job.
  alignas(kCacheLineBytes) std::atomic<int64_t> next;
  int64_t end;
};

class Pool {
public:
  static Pool &get();

  /// Runs the job on up to `wanted` threads. If that would be one, or if the
  /// pool is busy and so its cores are too, does nothing and returns false.
  bool tryRun(QGemmTask task, void *context, int64_t count, int64_t wanted);

private:
  Pool() { seats.emplace_back(this, 0); }
  int64_t followAffinity();
  int64_t grow(int64_t wanted);
  void work(int64_t index);
  static void *serve(void *seat);

  std::atomic_flag isBusy;
  std::deque<Seat> seats;
  /// The latest caller's affinity, and the cores that it stands for.
  cpu_set_t affinity = {}, cores = {};
  /// The workers' affinity.
  cpu_set_t workerCores = {};
  const int64_t quota = readCpuQuota();
  struct {
    QGemmTask task;
    void *context;
    int64_t threads;
  } job = {};
};
} // namespace

Pool &Pool::get() {
  // Never destroyed, since workers outlive static destructors. A forked child
  // has none of the workers, so it starts over.
  static Pool *pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
    return new Pool;
  }();
  return *pool;
}

/// Keeps the workers on the caller's cores, and counts those.
int64_t Pool::followAffinity() {
  cpu_set_t current;
  if (sched_getaffinity(0, sizeof(current), &current) != 0)
    return 1;
  if (!CPU_EQUAL(&current, &affinity)) {
    affinity = current;
    cores = undoOpenMpBinding(current);
  }
  if (CPU_COUNT(&cores) > 1 && !CPU_EQUAL(&cores, &workerCores)) {
    workerCores = cores;
    for (size_t index = 1; index < seats.size(); ++index)
      pthread_setaffinity_np(seats[index].thread, sizeof(cores), &cores);
  }
  return CPU_COUNT(&cores);
}

/// Starts workers, and returns how many of the `wanted` threads there are.
int64_t Pool::grow(int64_t wanted) {
  while (std::ssize(seats) < wanted) {
    Seat &seat = seats.emplace_back(this, std::ssize(seats));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    int error = pthread_create(&seat.thread, &attributes, serve, &seat);
    pthread_attr_destroy(&attributes);
    if (error != 0) {
      seats.pop_back();
      return std::ssize(seats);
    }
    pthread_setaffinity_np(seat.thread, sizeof(cores), &cores);
    pthread_setname_np(seat.thread, "qgemm");
  }
  return wanted;
}

/// Each thread starts on its own share, which is still in its cache if the job
/// is a repeat, and then helps with the others. Chunks shrink toward the end of
/// a share, so that threads finish together.
void Pool::work(int64_t index) {
  for (int64_t step = 0; step < job.threads; ++step) {
    Seat &seat = seats[(index + step) % job.threads];
    int64_t first = seat.next.load(std::memory_order_relaxed);
    while (first < seat.end) {
      int64_t end = first + std::max<int64_t>((seat.end - first) / 3, 1);
      if (!seat.next.compare_exchange_weak(first, end,
                                           std::memory_order_relaxed))
        continue;
      job.task(job.context, first, end);
      first = end;
    }
  }
}

void *Pool::serve(void *seat) {
  Seat &own = *static_cast<Seat *>(seat);
  while (true) {
    own.mailbox.accept();
    own.pool->work(own.index);
    own.mailbox.finish();
  }
}

bool Pool::tryRun(QGemmTask task, void *context, int64_t count,
                  int64_t wanted) {
  if (isBusy.test_and_set(std::memory_order_acquire))
    return false;
  int32_t limit = threadLimit;
  int64_t threads =
      grow(std::min({wanted, limit > 0 ? limit : quota, followAffinity()}));
  if (threads > 1) {
    job = {task, context, threads};
    int64_t first = 0;
    for (int64_t index = 0; index < threads; ++index) {
      seats[index].next.store(first, std::memory_order_relaxed);
      first += count / threads + (index < count % threads ? 1 : 0);
      seats[index].end = first;
    }
    for (int64_t index = 1; index < threads; ++index)
      seats[index].mailbox.offer();
    work(0);
    for (int64_t index = 1; index < threads; ++index)
      seats[index].mailbox.retract();
  }
  isBusy.clear(std::memory_order_release);
  return threads > 1;
}

void qgemmSetNumThreads(int32_t count) { threadLimit = count; }

void qgemmSetParallelFor(QGemmParallelFor parallelFor, void *host) {
  hostParallelFor = parallelFor;
  hostThreads = host;
}

/// A quicker test than setting the mode is, where there is one. Kernels have no
/// x87 code, so only the control bits of MXCSR matter.
static bool isSurelyInDefaultMode() {
#ifdef __x86_64__
  constexpr unsigned kStatusFlags = 0x3F, kDefault = 0x1F80;
  return (__builtin_ia32_stmxcsr() & ~kStatusFlags) == kDefault;
#else
  return false;
#endif
}

/// A host may flush subnormals or round another way, which must not change our
/// results.
template <typename Body>
static void inDefaultMode(Body body) {
  if (isSurelyInDefaultMode())
    return body();
  femode_t hostMode;
  fegetmode(&hostMode);
  fesetmode(FE_DFL_MODE);
  body();
  fesetmode(&hostMode);
}

void qgemmRtParallelFor(QGemmTask task, void *context, int64_t count,
                        int64_t nanoseconds) {
  if (count <= 0)
    return;
  int64_t wanted = std::min(count, nanoseconds / kMinNanosecondsPerThread);
  if (wanted > 1 && hostParallelFor) {
    std::pair job(task, context);
    auto runPart = [](void *given, int64_t first, int64_t end) {
      auto &own = *static_cast<decltype(job) *>(given);
      inDefaultMode([&] { own.first(own.second, first, end); });
    };
    return hostParallelFor(hostThreads, runPart, &job, count);
  }
  // Our workers start in here, and so inherit the mode.
  inDefaultMode([&] {
    if (wanted < 2 || threadLimit == 1 ||
        !Pool::get().tryRun(task, context, count, wanted))
      task(context, 0, count);
  });
}
