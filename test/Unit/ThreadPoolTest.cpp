#include "Runtime/Core/Cores.h"
#include "qgemm/Runtime/Runtime.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <functional>
#include <gtest/gtest.h>
#include <mutex>
#include <sched.h>
#include <set>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using Body = std::function<void(int64_t first, int64_t end)>;

/// A cost at which every thread is worth starting.
static constexpr int64_t kCostly = 1'000'000'000;

static void parallelFor(int64_t count, int64_t nanoseconds, Body body) {
  qgemmRtParallelFor(
      [](void *context, int64_t first, int64_t end) {
        (*static_cast<Body *>(context))(first, end);
      },
      &body, count, nanoseconds);
}

static bool visitsEachOnce(int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  parallelFor(count, kCostly, [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index)
      ++visits[index];
  });
  return std::ranges::all_of(visits, [](int times) { return times == 1; });
}

/// Runs `body` on two threads at once. It hangs unless a worker joins in.
static void runOnTwoThreads(const std::function<void()> &body) {
  std::atomic<int> arrived = 0;
  parallelFor(2, kCostly, [&](int64_t, int64_t) {
    body();
    ++arrived;
    while (arrived < 2)
      std::this_thread::yield();
  });
}

/// The pool never splits a job that it keeps on the caller.
static bool staysOnCaller(int64_t nanoseconds) {
  std::atomic<int> chunks = 0;
  std::atomic<bool> isElsewhere = false;
  std::thread::id caller = std::this_thread::get_id();
  parallelFor(1000, nanoseconds, [&](int64_t, int64_t) {
    ++chunks;
    if (std::this_thread::get_id() != caller)
      isElsewhere = true;
  });
  return chunks == 1 && !isElsewhere;
}

static cpu_set_t getAffinity() {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof(cores), &cores);
  return cores;
}

static bool hasSeveralCores() {
  cpu_set_t cores = getAffinity();
  return CPU_COUNT(&cores) > 1 && mlir::qgemm::runtime::readCpuQuota() > 1;
}

TEST(ThreadPool, CoversEveryIndexOnce) {
  for (int64_t count : {1, 2, 3, 7, 64, 1000, 100'003})
    EXPECT_TRUE(visitsEachOnce(count)) << count;
}

TEST(ThreadPool, RunsNothingForNoTasks) {
  parallelFor(0, kCostly, [](int64_t, int64_t) { ADD_FAILURE(); });
}

TEST(ThreadPool, CountsPast32Bits) {
  constexpr int64_t kCount = int64_t{1} << 62;
  std::atomic<int64_t> total = 0;
  parallelFor(kCount, kCostly,
              [&](int64_t first, int64_t end) { total += end - first; });
  EXPECT_EQ(total, kCount);
}

TEST(ThreadPool, KeepsSmallJobsOnTheCaller) {
  EXPECT_TRUE(staysOnCaller(1000));
}

TEST(ThreadPool, ObeysTheThreadLimit) {
  qgemmSetNumThreads(1);
  EXPECT_TRUE(staysOnCaller(kCostly));
  qgemmSetNumThreads(0);
}

TEST(ThreadPool, FollowsAffinity) {
  cpu_set_t all = getAffinity(), one = {};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_TRUE(staysOnCaller(kCostly));
  ASSERT_EQ(sched_setaffinity(0, sizeof(all), &all), 0);
  EXPECT_EQ(staysOnCaller(kCostly), !hasSeveralCores());
}

TEST(ThreadPool, TakesCallsFromSeveralThreads) {
  std::vector<std::jthread> callers(4);
  for (std::jthread &caller : callers)
    caller = std::jthread([] {
      for (int64_t count = 1; count < 500; ++count)
        EXPECT_TRUE(visitsEachOnce(count));
    });
}

TEST(ThreadPool, AllowsNestedJobs) {
  parallelFor(8, kCostly,
              [](int64_t, int64_t) { EXPECT_TRUE(visitsEachOnce(100)); });
}

namespace {
class Workers : public testing::Test {
  void SetUp() override {
    if (!hasSeveralCores())
      GTEST_SKIP() << "needs two cores";
  }
};
} // namespace

static size_t countThreadsInJob() {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  runOnTwoThreads([&] {
    std::scoped_lock lock(mutex);
    threads.insert(std::this_thread::get_id());
  });
  return threads.size();
}

TEST_F(Workers, WakeFromSleep) {
  for (int round = 0; round < 5; ++round) {
    EXPECT_EQ(countThreadsInJob(), 2U);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

TEST_F(Workers, HaveAMebibyteOfStack) {
  runOnTwoThreads([] {
    volatile char scratch[1 << 20];
    for (volatile char &byte : scratch)
      byte = 1;
    EXPECT_EQ(scratch[0], 1);
  });
}

TEST_F(Workers, IgnoreTheHostsRoundingMode) {
  std::fesetround(FE_UPWARD);
  runOnTwoThreads([] { EXPECT_EQ(std::fegetround(), FE_TONEAREST); });
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST_F(Workers, StartAgainAfterFork) {
  ASSERT_EQ(countThreadsInJob(), 2U);
  pid_t child = fork();
  if (child == 0)
    _exit(countThreadsInJob() == 2 && visitsEachOnce(1000) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(countThreadsInJob(), 2U);
}
