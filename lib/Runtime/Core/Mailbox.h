// How the thread pool's caller and one worker hand a job back and forth.

#ifndef QGEMM_LIB_RUNTIME_CORE_MAILBOX_H
#define QGEMM_LIB_RUNTIME_CORE_MAILBOX_H

#include <atomic>
#include <chrono>
#include <cstdint>

namespace mlir::qgemm::runtime {

/// An offer can be taken back, so a short job never waits for a worker that is
/// slow to wake. A waiting side spins briefly and then sleeps.
class Mailbox {
public:
  /// The caller: there is a job.
  void offer() { set(kOffered); }

  /// The caller: returns once the worker has left the job, or never will join.
  void retract() {
    if (replace(kOffered, kIdle))
      return;
    while ((word.load() & ~kHasSleeper) == kRunning)
      awaitChange(kRunning);
  }

  /// The worker: waits for a job, and joins it.
  void accept() {
    while (!replace(kOffered, kRunning))
      awaitChange(kIdle);
  }

  /// The worker: it will not touch the job again.
  void finish() { set(kIdle); }

private:
  static constexpr uint32_t kIdle = 0, kOffered = 1, kRunning = 2;
  static constexpr uint32_t kHasSleeper = 4;
  /// About twice the cost of waking a thread, which bounds the waste either
  /// way.
  static constexpr std::chrono::microseconds kSpinTime{200};

  bool replace(uint32_t from, uint32_t to) {
    return word.compare_exchange_strong(from, to);
  }

  void set(uint32_t state) {
    if (word.exchange(state) & kHasSleeper)
      word.notify_all();
  }

  /// May return early.
  void awaitChange(uint32_t state) {
    auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int spin = 0; spin < 32; ++spin) {
        if (word.load(std::memory_order_relaxed) != state)
          return;
        relax();
      }
    } while (std::chrono::steady_clock::now() < deadline);
    if (replace(state, state | kHasSleeper))
      word.wait(state | kHasSleeper);
  }

  /// Leaves the core's resources to its other hardware thread.
  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
  }

  std::atomic<uint32_t> word = kIdle;
};

} // namespace mlir::qgemm::runtime

#endif // QGEMM_LIB_RUNTIME_CORE_MAILBOX_H
