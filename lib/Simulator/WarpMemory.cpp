// A warp's accesses to each state space, and the checks on them.

#include "Cluster.h"

namespace mlir::qgemm::simulator {

uint8_t *SharedSpan::getData() const { return block->shared.at(address); }

static std::string describe(const Cluster &cluster, const Block &block,
                            int64_t address) {
  return "byte " + std::to_string(address - kSharedStart) +
         " of the shared memory of " + cluster.describe(block);
}

/// Replaces a generic address with one in its own space.
static void resolve(Space &space, uint64_t &address) {
  if (space != Space::Generic)
    return;
  space = Space::Global;
  for (Space each : {Space::Cluster, Space::Local, Space::Param})
    if (address >> 32 == getWindow(each) >> 32)
      space = each;
  address -= getWindow(space);
}

bool Warp::checkAlignment(unsigned lane, uint64_t address, size_t alignment) {
  if (address & (alignment - 1))
    fail(lane, "misaligned access: the address is " +
                   Twine(address % alignment) + " past a multiple of " +
                   Twine(alignment));
  return !cluster.hasFailed();
}

bool Warp::checkPreviousKernel(unsigned lane) {
  if (cluster.setting.launch.startsEarly &&
      !clocks.follows(lane, kPreviousKernel))
    fail(lane, "race with the previous kernel: global memory is accessed "
               "before griddepcontrol.wait");
  return !cluster.hasFailed();
}

void Warp::readGlobal(unsigned lane, uint64_t address,
                      MutableArrayRef<uint8_t> into) {
  Buffer *buffer = cluster.global.find(address, into.size(), false);
  if (!buffer)
    return fail(lane, "out of bounds: a read of " + Twine(into.size()) +
                          " bytes at " + cluster.global.describe(address));
  if (!cluster.global.read(*buffer, address, into))
    cluster.undefinedReads.insert(statement);
}

void Warp::writeGlobal(unsigned lane, uint64_t address,
                       ArrayRef<uint8_t> data) {
  Buffer *buffer = cluster.global.find(address, data.size(), true);
  if (!buffer)
    return fail(lane, "out of bounds: a write of " + Twine(data.size()) +
                          " bytes at " + cluster.global.describe(address));
  cluster.global.write(*buffer, address, data, statement);
}

SharedSpan Warp::findShared(unsigned lane, Space space, uint64_t address,
                            uint64_t bytes, size_t alignment) {
  resolve(space, address);
  uint32_t rank = static_cast<uint32_t>(address) >> kSharedAddressBits;
  uint32_t offset = address & ((1U << kSharedAddressBits) - 1);
  bool isOwn = rank == 0 || rank == block.rank + 1;
  if (space == Space::Cluster ? rank > cluster.blocks.size()
                              : space != Space::Shared || !isOwn) {
    fail(lane, "out of bounds: the address is not in shared memory that this "
               "instruction can reach");
    return {};
  }
  Block &owner = isOwn ? block : cluster.blocks[rank - 1];
  if (!owner.shared.contains(offset, bytes))
    fail(lane, "out of bounds: " + Twine(bytes) + " bytes at " +
                   describe(cluster, owner, offset) + ", which has " +
                   Twine(owner.shared.getSize()));
  if (!checkAlignment(lane, offset, alignment))
    return {};
  return {&owner, offset, static_cast<uint32_t>(bytes)};
}

void Warp::access(unsigned lane, SharedSpan span, bool isWrite, Epoch epoch,
                  Proxy proxy) {
  Access access = describeAccess(lane, epoch, isWrite, proxy);
  SharedMemory &shared = span.block->shared;
  if (!isWrite && !shared.isWritten(span.address, span.bytes))
    cluster.undefinedReads.insert(statement);
  if (span.block != &block)
    cluster.visit(*this, *span.block, access);
  auto conflict = shared.record(span.address, span.bytes, access, clocks);
  if (!conflict)
    return;
  std::string place = describe(cluster, *span.block, conflict->address);
  std::string earlier = cluster.describe(conflict->earlier);
  if (conflict->earlier.epoch.time == kNever)
    fail(lane, place + " is in an mbarrier", "that was made by " + earlier);
  else if (conflict->lacksOnlyFence)
    fail(lane, "missing proxy fence on " + place,
         "has no fence.proxy.async after " + earlier);
  else
    fail(lane, "race on " + place, "is not ordered after " + earlier);
}

MBarrier *Warp::findMBarrier(unsigned lane, SharedSpan span) {
  if (!span)
    return nullptr;
  auto found = span.block->mbarriers.find(span.address);
  if (found == span.block->mbarriers.end() || !found->second.isValid) {
    fail(lane, "no mbarrier has been initialized at " +
                   describe(cluster, *span.block, span.address));
    return nullptr;
  }
  MBarrier &barrier = found->second;
  if (clocks.follows(lane, barrier.initialization.epoch) ||
      clocks.follows(lane, barrier.publication))
    return &barrier;
  fail(lane, "race on " + describe(cluster, *span.block, span.address),
       "is not ordered after " + cluster.describe(barrier.initialization));
  return nullptr;
}

MBarrier *Warp::findMBarrier(unsigned lane, Space space, uint64_t address) {
  return findMBarrier(lane, findShared(lane, space, address, MBarrier::kBytes,
                                       MBarrier::kBytes));
}

uint8_t *Warp::findPrivate(unsigned lane, Space space, uint64_t address,
                           size_t bytes) {
  size_t each = local.size() / kWarpSize;
  MutableArrayRef<uint8_t> memory =
      space == Space::Param ? cluster.setting.parameters
                            : MutableArrayRef(local).slice(lane * each, each);
  auto offset = static_cast<uint32_t>(address);
  if (offset + bytes <= memory.size())
    return memory.data() + offset;
  fail(lane, "out of bounds: " + Twine(bytes) + " bytes at byte " +
                 Twine(offset) +
                 (space == Space::Param ? " of the parameters, which have "
                                        : " of local memory, which has ") +
                 Twine(memory.size()));
  return nullptr;
}

void Warp::load(unsigned lane, Space space, uint64_t address,
                MutableArrayRef<uint8_t> into) {
  resolve(space, address);
  if (space == Space::Shared || space == Space::Cluster) {
    if (SharedSpan span =
            findShared(lane, space, address, into.size(), into.size())) {
      access(lane, span, false, clocks.getEpoch(lane));
      std::copy_n(span.getData(), into.size(), into.begin());
    }
  } else if (space == Space::Global) {
    if (checkAlignment(lane, address, into.size()) && checkPreviousKernel(lane))
      readGlobal(lane, address, into);
  } else if (uint8_t *data = findPrivate(lane, space, address, into.size())) {
    std::copy_n(data, into.size(), into.begin());
  }
}

void Warp::store(unsigned lane, Space space, uint64_t address,
                 ArrayRef<uint8_t> data) {
  resolve(space, address);
  if (space == Space::Shared || space == Space::Cluster) {
    if (SharedSpan span =
            findShared(lane, space, address, data.size(), data.size())) {
      access(lane, span, true, clocks.getEpoch(lane));
      llvm::copy(data, span.getData());
    }
  } else if (space == Space::Global) {
    if (checkAlignment(lane, address, data.size()) && checkPreviousKernel(lane))
      writeGlobal(lane, address, data);
  } else if (space == Space::Param) {
    fail(lane, "a kernel's parameters are read-only");
  } else if (uint8_t *target = findPrivate(lane, space, address, data.size())) {
    llvm::copy(data, target);
  }
}

} // namespace mlir::qgemm::simulator
