// Blackwell's `tcgen05` for one block: allocating, loading and storing tensor
// memory, and the commit. Like `wgmma`, each acts as soon as it is issued, and
// a kernel that could tell is reported.

#include "../Decoder.h"

#include "llvm/Support/Endian.h"

namespace mlir::qgemm::simulator {
namespace {

namespace endian = llvm::support::endian;

Action decodeAllocate(Decoder &d) {
  d.needWholeWarp();
  d.need({"cta_group::1", "b32"});
  Space space = d.takeSpace();
  Address result = d.needAddress();
  Register columns = d.needValue();
  return [=](Warp &warp, Mask) {
    std::optional<uint32_t> address =
        warp.block.tensor.allocate(warp, warp[columns][0]);
    if (!address)
      return warp.wait();
    uint8_t bytes[4];
    endian::write32le(bytes, *address);
    warp.store(0, space, result.in(warp, 0), bytes);
  };
}

Action decodeDeallocate(Decoder &d) {
  d.needWholeWarp();
  d.need({"cta_group::1", "b32"});
  Register address = d.needValue(), columns = d.needValue();
  return [=](Warp &warp, Mask) {
    warp.block.tensor.deallocate(warp, warp[address][0], warp[columns][0]);
  };
}

Action decodeRelinquish(Decoder &d) {
  d.needWholeWarp();
  d.need({"cta_group::1"});
  return [](Warp &warp, Mask) { warp.block.tensor.relinquish(); };
}

/// Whether the whole warp gives one address, which is `offset` lanes into its
/// own quarter.
bool checkQuarter(Warp &warp, Mask lanes, Address address, uint32_t offset) {
  uint32_t first = address.in(warp, 0);
  for (unsigned lane : Lanes{lanes}) {
    if (static_cast<uint32_t>(address.in(warp, lane)) != first ||
        first >> TensorMemory::kLaneShift !=
            warp.getIndexInBlock() % 4 * kWarpSize + offset) {
      warp.fail(lane, "out of bounds: a warp must give one address, at the "
                      "start of its own quarter of tensor memory's lanes");
      return false;
    }
  }
  return true;
}

/// Half of the warp's lanes, by 8 columns for each 4 registers. Thread `t` has
/// columns 2 * (t % 4) and the next, of lane t / 4 and then of the one 8 below.
/// It counts as a read of the whole quarter.
Action decodeHalfLoad(Decoder &d) {
  constexpr uint32_t kHalf = kWarpSize / 2;
  unsigned repeats = d.takeNumber("x");
  d.require(std::has_single_bit(repeats) && repeats <= 32);
  ArrayRef<Register> values = d.needVector(4 * repeats);
  Address address = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    uint32_t first = address.in(warp, 0),
             top = first >> TensorMemory::kLaneShift & kHalf;
    if (!checkQuarter(warp, lanes, address, top))
      return;
    first -= top << TensorMemory::kLaneShift;
    Access access =
        warp.describeAccess(0, warp.enqueue(0, Queue::TensorLoad), false);
    for (unsigned column = 0; column < 8 * repeats; ++column) {
      uint8_t *words = warp.block.tensor.access(warp, access, first + column);
      for (unsigned row = 0; words && row < kHalf; ++row)
        warp[values[column / 8 * 4 + row / 8 * 2 + column % 2]]
            [row % 8 * 4 + column % 8 / 2] =
                endian::read32le(words + 4 * (top + row));
    }
  };
}

/// Each thread has one lane, and each register one column.
template <Queue queue>
Action decodeAccess(Decoder &d) {
  constexpr bool isStore = queue == Queue::TensorStore;
  d.needWholeWarp();
  d.need({"b32"});
  if (!isStore && d.take("16x256b"))
    return decodeHalfLoad(d);
  d.need({"32x32b"});
  unsigned columns = d.takeNumber("x");
  d.require(columns > 0);
  Address address = isStore ? d.needAddress() : Address();
  ArrayRef<Register> values = d.needVector(columns);
  if (!isStore)
    address = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    uint32_t first = address.in(warp, 0);
    if (!checkQuarter(warp, lanes, address, 0))
      return;
    Access access = warp.describeAccess(0, warp.enqueue(0, queue), isStore);
    for (unsigned column = 0; column < columns; ++column) {
      uint8_t *words = warp.block.tensor.access(warp, access, first + column);
      for (unsigned lane : Lanes{words ? lanes : 0}) {
        uint64_t &value = warp[values[column]][lane];
        if (isStore)
          endian::write32le(words + 4 * lane, value);
        else
          value = endian::read32le(words + 4 * lane);
      }
    }
  };
}

template <Queue queue>
Action decodeWait(Decoder &d) {
  d.needWholeWarp();
  return [](Warp &warp, Mask lanes) {
    warp.clocks.acquire(lanes, warp.enqueue(0, queue));
    warp.clocks.tick();
  };
}

/// The arrival follows the thread's MMAs and copies, and all that they follow.
Action decodeCommit(Decoder &d) {
  d.need({"cta_group::1", "mbarrier::arrive::one", "b64"});
  Space space = d.takeSpace();
  Address address = d.needAddress();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      MBarrier *barrier =
          warp.findMBarrier(lane, space, address.in(warp, lane));
      if (!barrier)
        return;
      History history;
      history.ordered.add(warp.enqueue(lane, Queue::TensorCore));
      warp.clocks.release(1U << lane, history);
      warp.cluster.start(warp, std::nullopt, 0, [=, &warp] {
        barrier->arrivals.add(history);
        barrier->arrive(warp, lane, 1);
      });
    }
  };
}

/// Triton leaves these out, so their absence is not reported.
Action decodeFence(Decoder &d) {
  d.needAny({"fence::before_thread_sync", "fence::after_thread_sync"});
  return doNothing;
}

} // namespace

ArrayRef<Opcode> getTcgen05Opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"tcgen05.alloc", decodeAllocate},
      {"tcgen05.dealloc", decodeDeallocate},
      {"tcgen05.relinquish_alloc_permit", decodeRelinquish},
      {"tcgen05.ld", decodeAccess<Queue::TensorLoad>},
      {"tcgen05.st", decodeAccess<Queue::TensorStore>},
      {"tcgen05.wait::ld", decodeWait<Queue::TensorLoad>},
      {"tcgen05.wait::st", decodeWait<Queue::TensorStore>},
      {"tcgen05.commit", decodeCommit},
      {"tcgen05", decodeFence}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
