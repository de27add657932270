#include "Ordering.h"

namespace mlir::qgemm::simulator {

void VectorClock::add(Epoch epoch) {
  if (covers(epoch))
    return;
  times.resize(std::max<size_t>(times.size(), epoch.agent + 1));
  times[epoch.agent] = epoch.time;
}

void VectorClock::add(const VectorClock &other) {
  times.resize(std::max(times.size(), other.times.size()));
  for (size_t agent = 0, end = other.times.size(); agent < end; ++agent)
    times[agent] = std::max(times[agent], other.times[agent]);
}

WarpClocks::WarpClocks(Agent first) : first(first) {
  histories.fill(std::make_shared<History>());
}

Mask WarpClocks::findSharers(Mask lanes) const {
  Mask sharers = 0;
  for (unsigned lane : Lanes{lanes})
    if (histories[lane] == histories[*Lanes{lanes}])
      sharers |= 1U << lane;
  return sharers;
}

void WarpClocks::update(Mask lanes,
                        llvm::function_ref<void(History &)> change) {
  for (Mask sharers = 0; lanes; lanes &= ~sharers) {
    sharers = findSharers(lanes);
    auto copy = std::make_shared<History>(*histories[*Lanes{lanes}]);
    change(*copy);
    adopt(sharers, copy);
  }
}

void WarpClocks::release(Mask lanes, History &into) {
  for (Mask rest = lanes; rest; rest &= ~findSharers(rest))
    into.add(*histories[*Lanes{rest}]);
  for (unsigned lane : Lanes{lanes}) {
    into.ordered.add(getEpoch(lane));
    into.fenced.add({first + lane, fenceTimes[lane]});
  }
  tick();
}

void WarpClocks::acquire(Mask lanes, const History &from) {
  update(lanes, [&](History &history) { history.add(from); });
}

void WarpClocks::acquire(Mask lanes, Epoch epoch) {
  update(lanes, [&](History &history) { history.ordered.add(epoch); });
}

void WarpClocks::adopt(Mask lanes,
                       const std::shared_ptr<const History> &history) {
  for (unsigned lane : Lanes{lanes})
    histories[lane] = history;
}

void WarpClocks::fenceProxy(Mask lanes,
                            llvm::function_ref<bool(Agent)> covers) {
  update(lanes, [&](History &history) {
    const std::vector<Time> &times = history.ordered.times;
    for (Agent agent = times.size(); agent-- > 0;)
      if (covers(agent))
        history.fenced.add({agent, times[agent]});
  });
  for (unsigned lane : Lanes{lanes})
    fenceTimes[lane] = now;
  tick();
}

} // namespace mlir::qgemm::simulator
