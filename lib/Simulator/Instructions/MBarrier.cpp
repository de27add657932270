// mbarriers. A release and an acquire of any scope are taken to synchronize.

#include "../Decoder.h"

namespace mlir::qgemm::simulator {

static constexpr int64_t kMostCount = (1 << 20) - 1;

static void completeIfDone(Warp &warp, MBarrier &barrier) {
  if (barrier.pending != 0 || barrier.bytes != 0)
    return;
  barrier.arrivals.ordered.add(barrier.getEndOfPhase());
  barrier.completed = barrier.arrivals;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  barrier.isObserved = false;
  warp.cluster.signal();
}

void MBarrier::arrive(Warp &warp, unsigned lane, int64_t count) {
  if (!isValid)
    return warp.fail(lane, "an arrival comes after mbarrier.inval");
  if (count < 1 || count > pending)
    return warp.fail(lane, "an mbarrier gets " + Twine(count) +
                               " arrivals, but its phase lacks " +
                               Twine(pending));
  if (!isObserved)
    return warp.fail(lane, "an mbarrier gets an arrival before any thread has "
                           "waited for its last phase");
  pending -= count;
  completeIfDone(warp, *this);
}

void MBarrier::expectBytes(Warp &warp, unsigned lane, int64_t count) {
  bytes += count;
  if (std::abs(bytes) > kMostCount)
    return warp.fail(lane, "an mbarrier's count of bytes overflows");
  completeIfDone(warp, *this);
}

void MBarrier::completeBytes(Warp &warp, unsigned lane, int64_t count,
                             Epoch end) {
  if (!isValid || end.agent != agent || end.time != phase + 1)
    return warp.fail(lane, "race on an mbarrier: its phase ended while this "
                           "copy was in flight");
  expectBytes(warp, lane, -count);
}

namespace {

Space needBarrierSpace(Decoder &d) {
  d.need({"b64"});
  d.takeAny({"cta", "cluster"});
  return d.takeSpace();
}

SharedSpan findSpan(Warp &warp, unsigned lane, Space space, Address address) {
  return warp.findShared(lane, space, address.in(warp, lane), MBarrier::kBytes,
                         MBarrier::kBytes);
}

Action decodeInitialize(Decoder &d) {
  Space space = needBarrierSpace(d);
  Address address = d.needAddress();
  Register count = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      SharedSpan span = findSpan(warp, lane, space, address);
      int64_t expected = static_cast<uint32_t>(warp[count][lane]);
      if (expected < 1 || expected > kMostCount)
        return warp.fail(lane, "an mbarrier cannot expect " + Twine(expected) +
                                   " arrivals");
      if (!span)
        return;
      Agent agent = warp.cluster.addAgents(*span.block);
      warp.access(lane, span, true, {agent, kNever});
      span.block->mbarriers[span.address] = {
          .agent = agent,
          .initialization =
              warp.describeAccess(lane, warp.clocks.getEpoch(lane)),
          .expected = expected,
          .pending = expected};
    }
  };
}

Action decodeInvalidate(Decoder &d) {
  Space space = needBarrierSpace(d);
  Address address = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      SharedSpan span = findSpan(warp, lane, space, address);
      MBarrier *barrier = warp.findMBarrier(lane, span);
      if (!barrier)
        return;
      barrier->isValid = false;
      span.block->shared.forget(span.address, span.bytes);
      warp.access(lane, span, true, warp.clocks.getEpoch(lane));
    }
  };
}

template <bool arrives>
Action decodeUpdate(Decoder &d) {
  bool expects = d.take("expect_tx"), releases = arrives && !d.take("relaxed");
  d.take(arrives ? "release" : "relaxed");
  d.require(arrives || expects);
  Space space = needBarrierSpace(d);
  Register state = arrives ? d.needValue() : kSink;
  Address address = d.needAddress();
  std::optional<Register> number;
  if (expects || d.hasOperand())
    number = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    // The lanes that name one barrier release together, which is faster.
    for (Mask group = 0; lanes; lanes &= ~group) {
      unsigned first = *Lanes{lanes};
      group = 0;
      for (unsigned lane : Lanes{lanes})
        if (address.in(warp, lane) == address.in(warp, first))
          group |= 1U << lane;
      SharedSpan span = findSpan(warp, first, space, address);
      MBarrier *barrier = nullptr;
      for (unsigned lane : Lanes{group}) {
        barrier = warp.findMBarrier(lane, span);
        if (!barrier)
          return;
        if (span.block != &warp.block)
          warp.cluster.visit(
              warp, *span.block,
              warp.describeAccess(lane, barrier->getEndOfPhase()));
      }
      if (releases)
        warp.clocks.release(group, barrier->arrivals);
      for (unsigned lane : Lanes{group}) {
        uint32_t given = number ? warp[*number][lane] : 1;
        warp[state][lane] = barrier->phase;
        if (expects)
          barrier->expectBytes(warp, lane, given);
        if (arrives)
          barrier->arrive(warp, lane, expects ? 1 : given);
      }
    }
  };
}

/// It blocks until the phase is complete, which a slow thread would also see.
Action decodeWait(Decoder &d) {
  bool acquires = d.takeAny({"acquire", "relaxed"}) < 1;
  d.take("parity");
  Space space = needBarrierSpace(d);
  Register result = d.needValue();
  Address address = d.needAddress();
  Register phase = d.needValue();
  if (d.hasOperand())
    d.needValue();
  return [=](Warp &warp, Mask lanes) {
    std::array<MBarrier *, kWarpSize> barriers = {};
    Mask done = 0;
    for (unsigned lane : Lanes{lanes}) {
      barriers[lane] = warp.findMBarrier(lane, space, address.in(warp, lane));
      if (!barriers[lane])
        return;
      done |= ((barriers[lane]->phase ^ warp[phase][lane]) & 1) << lane;
    }
    if (!done && !warp.cluster.timesOut(warp))
      return warp.wait();
    for (unsigned lane : Lanes{lanes})
      warp[result][lane] = done >> lane & 1;
    for (Mask group = 0; done; done &= ~group) {
      MBarrier *barrier = barriers[*Lanes{done}];
      group = 0;
      for (unsigned lane : Lanes{done})
        group |= Mask{barriers[lane] == barrier} << lane;
      barrier->isObserved = true;
      if (acquires)
        warp.clocks.acquire(group, barrier->completed);
    }
  };
}

} // namespace

ArrayRef<Opcode> getMBarrierOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"mbarrier.init", decodeInitialize},
                                        {"mbarrier.inval", decodeInvalidate},
                                        {"mbarrier.arrive", decodeUpdate<true>},
                                        {"mbarrier", decodeUpdate<false>},
                                        {"mbarrier.test_wait", decodeWait},
                                        {"mbarrier.try_wait", decodeWait}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
