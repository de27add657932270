// TMA: `cp.async.bulk` of a run of bytes or of a tensor's box, between global
// and shared memory.

#include "../Decoder.h"
#include "Swizzle.h"

namespace mlir::qgemm::simulator {
namespace {

/// A copy's side in global memory, as the 16-byte units that lie in order in
/// shared memory before the swizzle.
struct Box {
  struct Unit {
    uint64_t address;
    /// Those that are in the tensor, which come first.
    uint32_t bytes;
  };

  uint32_t countBytes() const { return units.size() * kSwizzleUnit; }

  std::vector<Unit> units;
  uint32_t swizzleBytes = 0, alignment = kSwizzleUnit;
};

std::optional<Box> findRun(Warp &warp, unsigned lane, uint64_t address,
                           uint32_t bytes) {
  if (bytes % kSwizzleUnit || bytes > warp.block.shared.getSize())
    warp.fail(lane, "a bulk copy cannot have " + Twine(bytes) + " bytes");
  if (!warp.checkAlignment(lane, address, kSwizzleUnit))
    return std::nullopt;
  Box box;
  for (uint32_t done = 0; done < bytes; done += kSwizzleUnit)
    box.units.push_back({address + done, kSwizzleUnit});
  return box;
}

std::optional<Box> findTile(Warp &warp, unsigned lane, Address operand) {
  constexpr size_t kMapAlignment = 64;
  std::array<uint8_t, TensorMap::kBytes> bytes = {};
  for (size_t at = 0; at < bytes.size(); at += kMapAlignment)
    warp.load(lane, Space::Generic, operand.in(warp, lane) + at,
              {&bytes[at], kMapAlignment});
  std::optional<TensorMap> map = TensorMap::decode(bytes.data());
  if (!map || map->rank != operand.coordinates.size()) {
    warp.fail(lane, "the operand is not a tensor map of that rank");
    return std::nullopt;
  }
  auto getCorner = [&](unsigned axis) -> int64_t {
    return static_cast<int32_t>(warp[operand.coordinates[axis]][lane]);
  };
  int64_t left = getCorner(0) * map->elementBytes,
          width = map->shape[0] * map->elementBytes;
  uint64_t rows = 1, rowBytes = map->box[0] * map->elementBytes;
  for (unsigned axis = 1; axis < map->rank; ++axis)
    rows *= map->box[axis];
  if (rows * rowBytes > warp.block.shared.getSize())
    warp.fail(lane, "out of bounds: the box is larger than shared memory");
  if (!warp.checkAlignment(lane, left, kSwizzleUnit))
    return std::nullopt;

  Box box{.swizzleBytes = map->swizzleBytes, .alignment = 128};
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t start = map->address;
    bool isInside = true;
    for (uint64_t axis = 1, rest = row; axis < map->rank;
         rest /= map->box[axis++]) {
      uint64_t index = getCorner(axis) + rest % map->box[axis];
      isInside &= index < map->shape[axis];
      start += index * map->strides[axis - 1];
    }
    for (int64_t at = left; at - left < static_cast<int64_t>(rowBytes);
         at += kSwizzleUnit)
      box.units.push_back(
          {start + at,
           static_cast<uint32_t>(std::clamp<int64_t>(
               isInside && at >= 0 ? width - at : 0, 0, kSwizzleUnit))});
  }
  return box;
}

/// The operands that say what is copied in global memory.
struct GlobalOperand {
  explicit GlobalOperand(Decoder &d) {
    d.need({"global"});
    d.ignoreCachePolicy();
    if (d.take("tensor")) {
      d.take("tile");
      rank = d.takeNumber("", "d");
      d.require(rank > 0);
    }
  }
  std::optional<Box> find(Warp &warp, unsigned lane) const {
    if (!warp.checkPreviousKernel(lane))
      return std::nullopt;
    return rank ? findTile(warp, lane, address)
                : findRun(warp, lane, address.in(warp, lane), warp[size][lane]);
  }

  unsigned rank = 0;
  Address address;
  Register size = kSink;
};

uint8_t *findUnit(const Box &box, SharedSpan span, size_t index) {
  return span.block->shared.at(
      swizzle(span.address + index * kSwizzleUnit, box.swizzleBytes));
}

void load(Warp &warp, unsigned lane, const Box &box, SharedSpan target,
          SharedSpan signal) {
  MBarrier *barrier = warp.findMBarrier(lane, signal);
  if (!barrier)
    return;
  Epoch end = barrier->getEndOfPhase();
  warp.access(lane, target, true, end, Proxy::Async);
  warp.cluster.start(warp, std::nullopt, 0, [=, &warp] {
    if (target.block->liveWarps == 0)
      return warp.fail(
          lane, "a block exits while a copy still writes its shared memory");
    for (auto [index, unit] : llvm::enumerate(box.units)) {
      uint8_t *data = findUnit(box, target, index);
      std::fill_n(data, kSwizzleUnit, 0);
      if (unit.bytes > 0)
        warp.readGlobal(lane, unit.address, {data, unit.bytes});
    }
    barrier->completeBytes(warp, lane, target.bytes, end);
  });
}

Action decodeLoad(Decoder &d) {
  d.need({"mbarrier::complete_tx::bytes"});
  GlobalOperand source(d);
  Space space = d.takeSpace();
  Address to = d.needAddress();
  source.address = d.needAddress(source.rank);
  if (!source.rank)
    source.size = d.needValue();
  Address mbarrier = d.needAddress();
  std::optional<Register> ranks;
  if (d.take("multicast::cluster"))
    ranks = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      std::optional<Box> box = source.find(warp, lane);
      if (!box)
        return;
      SharedSpan target = warp.findShared(lane, space, to.in(warp, lane),
                                          box->countBytes(), box->alignment);
      SharedSpan signal = warp.findShared(lane, space, mbarrier.in(warp, lane),
                                          MBarrier::kBytes, MBarrier::kBytes);
      if (!target || !signal)
        return;
      if (target.block != signal.block)
        return warp.fail(lane,
                         "the data and the mbarrier are in different blocks");
      Mask blocks =
          ranks ? warp[*ranks][lane] & 0xFFFF : 1U << target.block->rank;
      if (blocks >> warp.cluster.blocks.size())
        return warp.fail(lane, "a multicast names a block outside the cluster");
      for (unsigned rank : Lanes{blocks}) {
        target.block = signal.block = &warp.cluster.blocks[rank];
        load(warp, lane, *box, target, signal);
      }
    }
  };
}

Action decodeStore(Decoder &d) {
  d.need({"shared::cta", "bulk_group"});
  GlobalOperand target(d);
  target.address = d.needAddress(target.rank);
  Address from = d.needAddress();
  if (!target.rank)
    target.size = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      std::optional<Box> box = target.find(warp, lane);
      if (!box)
        return;
      SharedSpan source =
          warp.findShared(lane, Space::Shared, from.in(warp, lane),
                          box->countBytes(), box->alignment);
      if (!source)
        return;
      Epoch end = warp.enqueue(lane, Queue::BulkCopy);
      warp.access(lane, source, false, end, Proxy::Async);
      warp.block.bulkReads[end.agent] = warp.describeAccess(lane, end);
      warp.cluster.start(warp, Queue::BulkCopy, end.time, [=, &warp] {
        for (auto [index, unit] : llvm::enumerate(box->units))
          if (unit.bytes > 0)
            warp.writeGlobal(lane, unit.address,
                             {findUnit(*box, source, index), unit.bytes});
      });
    }
  };
}

/// It only fills L2, but its operands must be valid.
Action decodePrefetch(Decoder &d) {
  d.need({"L2"});
  GlobalOperand source(d);
  d.require(source.rank > 0);
  Address address = d.needAddress(source.rank);
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes})
      findTile(warp, lane, address);
  };
}

} // namespace

ArrayRef<Opcode> getBulkCopyOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"cp.async.bulk", decodeLoad},
      {"cp.async.bulk", decodeStore},
      {"cp.async.bulk.prefetch", decodePrefetch}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
