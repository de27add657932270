// The happens-before order, as vector clocks. Two accesses race if neither is
// ordered before the other, whichever order they happened to run in.

#ifndef QGEMM_LIB_SIMULATOR_ORDERING_H
#define QGEMM_LIB_SIMULATOR_ORDERING_H

#include "llvm/ADT/ArrayRef.h"

#include <array>
#include <bit>
#include <memory>
#include <vector>

namespace mlir::qgemm::simulator {

inline constexpr unsigned kWarpSize = 32;
/// A bit for each lane.
using Mask = uint32_t;

/// The lanes of a mask, for a `for` loop.
struct Lanes {
  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  bool operator==(const Lanes &) const = default;
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }

  Mask mask;
};

/// What has a place in a vector clock: a thread, the phases of a barrier, or a
/// queue of asynchronous operations. Those are known to be over only to a
/// thread that has waited for them, or that follows one that has.
using Agent = uint32_t;
using Time = uint32_t;

/// A moment of one agent. Time 0 precedes everything.
struct Epoch {
  Agent agent = 0;
  Time time = 0;
};

/// No thread ever follows this time.
inline constexpr Time kNever = ~0U;
/// The end of the kernel that precedes this one in its stream.
inline constexpr Epoch kPreviousKernel = {0, 1};

class VectorClock {
public:
  bool covers(Epoch epoch) const {
    return (epoch.agent < times.size() ? times[epoch.agent] : 0) >= epoch.time;
  }
  void add(Epoch epoch);
  void add(const VectorClock &other);

  std::vector<Time> times;
};

/// All that happens before some point of a program.
struct History {
  void add(const History &other) {
    ordered.add(other.ordered);
    fenced.add(other.fenced);
  }

  VectorClock ordered;
  /// The part that has a `fence.proxy.async` on the way.
  VectorClock fenced;
};

/// The histories of a warp's threads. Lanes mostly have the same one, apart
/// from their own past, and then they share it.
class WarpClocks {
public:
  /// Its lanes are the agents from `first` on.
  explicit WarpClocks(Agent first);

  Epoch getEpoch(unsigned lane) const { return {first + lane, now}; }
  /// Ends the current epoch of every lane, and returns its time.
  Time tick() { return now++; }

  bool follows(unsigned lane, Epoch epoch) const {
    return epoch.agent == first + lane ||
           histories[lane]->ordered.covers(epoch);
  }
  bool followsThroughFence(unsigned lane, Epoch epoch) const {
    return (epoch.agent == first + lane && epoch.time <= fenceTimes[lane]) ||
           histories[lane]->fenced.covers(epoch);
  }

  void release(Mask lanes, History &into);
  void acquire(Mask lanes, const History &from);
  void acquire(Mask lanes, Epoch epoch);
  /// A faster `acquire`, of a history that these lanes have just released into.
  void adopt(Mask lanes, const std::shared_ptr<const History> &history);
  /// A proxy fence, on the accesses of those agents for which `covers` holds.
  void fenceProxy(Mask lanes, llvm::function_ref<bool(Agent)> covers);

private:
  /// Those of `lanes` that share the history of the first.
  Mask findSharers(Mask lanes) const;
  void update(Mask lanes, llvm::function_ref<void(History &)> change);

  Agent first;
  Time now = 1;
  std::array<std::shared_ptr<const History>, kWarpSize> histories;
  std::array<Time, kWarpSize> fenceTimes = {};
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_ORDERING_H
