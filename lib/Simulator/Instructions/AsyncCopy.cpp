// `cp.async` and `st.async`, and the groups that asynchronous copies end in.

#include "../Decoder.h"

#include <cstring>

namespace mlir::qgemm::simulator {
namespace {

Action decodeCopy(Decoder &d) {
  d.needAny({"ca", "cg"});
  d.needAny({"shared", "shared::cta"});
  d.need({"global"});
  d.ignore({"L2::64B", "L2::128B", "L2::256B"});
  d.ignoreCachePolicy();
  Address to = d.needAddress(), from = d.needAddress();
  int64_t bytes = d.needConstant();
  d.require(bytes == 4 || bytes == 8 || bytes == 16);
  std::optional<Register> sourceBytes;
  if (d.hasOperand())
    sourceBytes = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    struct Piece {
      uint8_t *target;
      uint64_t source;
      uint32_t bytes;
    };
    std::array<Piece, kWarpSize> pieces = {};
    Time time = 0;
    for (unsigned lane : Lanes{lanes}) {
      SharedSpan target =
          warp.findShared(lane, Space::Shared, to.in(warp, lane), bytes, bytes);
      uint32_t read = sourceBytes ? warp[*sourceBytes][lane] : bytes;
      uint64_t source = from.in(warp, lane);
      if (read > bytes)
        return warp.fail(lane, "cp.async reads " + Twine(read) +
                                   " bytes into room for " + Twine(bytes));
      if (!target || (read > 0 && (!warp.checkAlignment(lane, source, bytes) ||
                                   !warp.checkPreviousKernel(lane))))
        return;
      Epoch end = warp.enqueue(lane, Queue::AsyncCopy);
      warp.access(lane, target, true, end);
      pieces[lane] = {target.getData(), source, read};
      time = end.time;
    }
    warp.cluster.start(warp, Queue::AsyncCopy, time, [=, &warp] {
      for (unsigned lane : Lanes{lanes}) {
        auto [target, source, read] = pieces[lane];
        std::fill_n(target, bytes, 0);
        if (read > 0)
          warp.readGlobal(lane, source, {target, read});
      }
    });
  };
}

/// The arrival releases the thread's earlier copies, and nothing else.
Action decodeArriveOnCompletion(Decoder &d) {
  bool increments = !d.take("noinc");
  d.need({"b64"});
  Space space = d.takeSpace();
  Address address = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    std::array<MBarrier *, kWarpSize> barriers = {};
    for (unsigned lane : Lanes{lanes}) {
      barriers[lane] = warp.findMBarrier(lane, space, address.in(warp, lane));
      if (!barriers[lane])
        return;
      barriers[lane]->pending += increments;
    }
    Time time = warp.clocks.tick();
    warp.cluster.start(warp, std::nullopt, 0, [=, &warp] {
      warp.cluster.drain(warp, Queue::AsyncCopy, time);
      for (unsigned lane : Lanes{lanes}) {
        if (Agent copies = warp.getQueue(lane, Queue::AsyncCopy).agent)
          barriers[lane]->arrivals.ordered.add(Epoch{copies, time});
        barriers[lane]->arrive(warp, lane, 1);
      }
    });
  };
}

template <Queue queue>
void commitGroup(Warp &warp, Mask lanes) {
  Time time = warp.clocks.tick();
  for (unsigned lane : Lanes{lanes})
    warp.getQueue(lane, queue).groups.push_back(time);
}

void waitForGroups(Warp &warp, Mask lanes, Queue queue, size_t pending) {
  for (unsigned lane : Lanes{lanes}) {
    auto &[agent, groups] = warp.getQueue(lane, queue);
    if (groups.size() <= pending)
      continue;
    Time time = groups[groups.size() - pending - 1];
    groups.erase(groups.begin(), groups.end() - pending);
    if (!agent)
      continue;
    warp.cluster.drain(warp, queue, time);
    warp.clocks.acquire(1U << lane, Epoch{agent, time});
  }
}

template <Queue queue>
Action decodeCommit(Decoder &) {
  return commitGroup<queue>;
}

template <Queue queue>
Action decodeWait(Decoder &d) {
  // Only the reads of shared memory are checked.
  if (queue == Queue::BulkCopy)
    d.take("read");
  int64_t pending = d.needConstant();
  return [=](Warp &warp, Mask lanes) {
    waitForGroups(warp, lanes, queue, pending);
  };
}

Action decodeWaitForAll(Decoder &) {
  return [](Warp &warp, Mask lanes) {
    commitGroup<Queue::AsyncCopy>(warp, lanes);
    waitForGroups(warp, lanes, Queue::AsyncCopy, 0);
  };
}

Action decodeStore(Decoder &d) {
  d.take("weak");
  d.need({"mbarrier::complete_tx::bytes"});
  Space space = d.takeSpace();
  size_t count = std::max(d.takeNumber("v"), 1U),
         each = d.needType().getBytes();
  size_t bytes = count * each;
  d.require(each >= 4 && std::has_single_bit(bytes) && bytes <= 16);
  Address to = d.needAddress();
  ArrayRef<Register> values = d.needVector(count);
  Address signal = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      SharedSpan target =
          warp.findShared(lane, space, to.in(warp, lane), bytes, bytes);
      SharedSpan place = warp.findShared(lane, space, signal.in(warp, lane),
                                         MBarrier::kBytes, MBarrier::kBytes);
      MBarrier *barrier = warp.findMBarrier(lane, place);
      if (!target || !barrier)
        return;
      if (target.block != place.block)
        return warp.fail(lane,
                         "the data and the mbarrier are in different blocks");
      Epoch end = barrier->getEndOfPhase();
      warp.access(lane, target, true, end);
      std::array<uint8_t, 16> data = {};
      for (size_t i = 0; i < count; ++i)
        std::memcpy(&data[i * each], &warp[values[i]][lane], each);
      warp.cluster.start(warp, std::nullopt, 0, [=, &warp] {
        std::copy_n(data.begin(), bytes, target.getData());
        barrier->completeBytes(warp, lane, bytes, end);
      });
    }
  };
}

} // namespace

ArrayRef<Opcode> getAsyncCopyOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"cp.async", decodeCopy},
      {"cp.async.mbarrier.arrive", decodeArriveOnCompletion},
      {"cp.async.commit_group", decodeCommit<Queue::AsyncCopy>},
      {"cp.async.wait_group", decodeWait<Queue::AsyncCopy>},
      {"cp.async.wait_all", decodeWaitForAll},
      {"cp.async.bulk.commit_group", decodeCommit<Queue::BulkCopy>},
      {"cp.async.bulk.wait_group", decodeWait<Queue::BulkCopy>},
      {"st.async", decodeStore}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
