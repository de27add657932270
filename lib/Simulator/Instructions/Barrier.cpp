// The barriers of a warp, a block, a cluster and a stream, and the fences.

#include "../Decoder.h"

namespace mlir::qgemm::simulator {
namespace {

Action decodeWarpBarrier(Decoder &d) {
  Register members = d.needValue();
  d.converge(members);
  return [=](Warp &warp, Mask lanes) {
    for (Mask group = 0; lanes; lanes &= ~group) {
      group = warp[members][*Lanes{lanes}] & lanes;
      auto history = std::make_shared<History>();
      warp.clocks.release(group, *history);
      warp.clocks.adopt(group, history);
    }
  };
}

void arriveAtBarrier(Warp &warp, Barrier &barrier, uint32_t threads) {
  unsigned lane = *Lanes{warp.live};
  unsigned liveWarps = warp.block.liveWarps, warps = threads / kWarpSize;
  auto count = [&](unsigned given) { return given ? given : liveWarps; };
  if (threads % kWarpSize)
    return warp.fail(lane, "a barrier's count is not a multiple of 32");
  if (barrier.arrivedWarps > 0 && count(barrier.expectedWarps) != count(warps))
    return warp.fail(lane, "warps give one barrier different counts");
  barrier.expectedWarps = warps;
  ++barrier.arrivedWarps;
  warp.clocks.release(warp.live, *barrier.arrivals);
  barrier.completeIfFull(liveWarps);
  warp.cluster.signal();
}

Action decodeNamedBarrier(Decoder &d) {
  d.ignore({"cta", "aligned"});
  bool waits = d.needAny({"arrive", "sync"});
  d.converge();
  Register name = d.needValue();
  std::optional<Register> threads;
  if (d.hasOperand() || !waits)
    threads = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    unsigned lane = *Lanes{lanes};
    uint32_t index = warp[name][lane];
    if (index >= warp.block.barriers.size())
      return warp.fail(lane, "there is no barrier " + Twine(index));
    Barrier &barrier = warp.block.barriers[index];
    if (!warp.barrierPhase) {
      if (waits)
        warp.barrierPhase = barrier.arrivals;
      arriveAtBarrier(warp, barrier, threads ? warp[*threads][lane] : 0);
    }
    if (!waits)
      return;
    if (warp.barrierPhase == barrier.arrivals)
      return warp.wait();
    warp.clocks.adopt(lanes, std::exchange(warp.barrierPhase, nullptr));
  };
}

Action decodeClusterArrive(Decoder &d) {
  d.ignore({"aligned", "release"});
  bool isRelaxed = d.take("relaxed");
  d.converge();
  return [=](Warp &warp, Mask lanes) {
    Cluster &cluster = warp.cluster;
    Barrier &barrier = cluster.barrier;
    if (warp.clusterArrivals++ > barrier.phase)
      return warp.fail(
          *Lanes{lanes},
          "a warp arrives twice in one phase of the cluster's barrier");
    if (!isRelaxed)
      warp.clocks.release(lanes, *barrier.arrivals);
    warp.clusterPhase = barrier.arrivals;
    for (auto &[address, each] : warp.block.mbarriers)
      if (each.isFenced && each.publication.time == kNever &&
          each.initialization.thread - warp.firstThread < kWarpSize)
        each.publication = {cluster.barrierAgent, warp.clusterArrivals};
    barrier.arrivals->ordered.add(
        Epoch{cluster.barrierAgent, warp.clusterArrivals});
    ++barrier.arrivedWarps;
    barrier.completeIfFull(cluster.liveWarps);
    cluster.signal();
  };
}

Action decodeClusterWait(Decoder &d) {
  d.ignore({"aligned", "acquire"});
  d.converge();
  return [](Warp &warp, Mask lanes) {
    // A warp that has not arrived waits for itself.
    if (!warp.clusterPhase ||
        warp.clusterPhase == warp.cluster.barrier.arrivals)
      return warp.wait();
    warp.clocks.acquire(lanes, *std::exchange(warp.clusterPhase, nullptr));
    warp.block.clusterWaits =
        std::max(warp.block.clusterWaits, warp.clusterArrivals);
  };
}

Action decodeInitializationFence(Decoder &d) {
  d.need({"release", "cluster"});
  return [](Warp &warp, Mask lanes) {
    for (auto &[address, barrier] : warp.block.mbarriers)
      for (unsigned lane : Lanes{lanes})
        barrier.isFenced |=
            barrier.initialization.thread == warp.firstThread + lane;
  };
}

Action decodeProxyFence(Decoder &d) {
  Space space = d.takeSpace();
  // Only shared memory is checked for races.
  if (space == Space::Global)
    return doNothing;
  return [=](Warp &warp, Mask lanes) {
    warp.clocks.fenceProxy(lanes, [&](Agent agent) {
      return space != Space::Shared ||
             warp.cluster.isInBlock(agent, warp.block);
    });
  };
}

Action decodeGridDependency(Decoder &d) {
  if (d.needAny({"wait", "launch_dependents"}))
    return doNothing;
  return [](Warp &warp, Mask lanes) {
    warp.clocks.acquire(lanes, kPreviousKernel);
  };
}

} // namespace

ArrayRef<Opcode> getBarrierOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"bar.warp.sync", decodeWarpBarrier},
      {"bar", decodeNamedBarrier},
      {"barrier", decodeNamedBarrier},
      {"barrier.cluster.arrive", decodeClusterArrive},
      {"barrier.cluster.wait", decodeClusterWait},
      {"fence.mbarrier_init", decodeInitializationFence},
      {"fence.proxy.async", decodeProxyFence},
      {"griddepcontrol", decodeGridDependency}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
