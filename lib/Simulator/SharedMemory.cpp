#include "SharedMemory.h"

#include "llvm/ADT/DenseSet.h"

namespace mlir::qgemm::simulator {

SharedMemory::SharedMemory(uint32_t bytes, uint8_t undefined)
    : data(kSharedStart + bytes, undefined),
      chunks(llvm::divideCeil(data.size(), kChunkBytes)) {}

uint16_t SharedMemory::getBytesIn(uint32_t chunk, uint32_t address,
                                  uint32_t bytes) {
  uint32_t start = chunk * kChunkBytes;
  return (1U << std::min(address + bytes - start, kChunkBytes)) -
         (1U << (std::max(address, start) - start));
}

bool SharedMemory::isWritten(uint32_t address, uint32_t bytes) const {
  for (uint32_t i = address / kChunkBytes; i * kChunkBytes < address + bytes;
       ++i)
    if (getBytesIn(i, address, bytes) & ~chunks[i].written)
      return false;
  return true;
}

void SharedMemory::forget(uint32_t address, uint32_t bytes) {
  Chunk &chunk = chunks[address / kChunkBytes];
  uint16_t own = getBytesIn(address / kChunkBytes, address, bytes);
  chunk.written &= ~own;
  for (Record &record : llvm::concat<Record>(chunk.writes, chunk.reads))
    record.bytes &= ~own;
}

/// What follows an agent's last read follows its earlier ones too.
void SharedMemory::dropRepeats(std::vector<Record> &reads) {
  llvm::DenseSet<std::pair<Agent, uint16_t>> seen;
  for (Record &read : llvm::reverse(reads))
    if (!seen.insert({read.access.epoch.agent, read.bytes}).second)
      read.bytes = 0;
  std::erase_if(reads, [](const Record &read) { return !read.bytes; });
  reads.reserve(2 * reads.size());
}

std::optional<SharedMemory::Conflict>
SharedMemory::record(uint32_t address, uint32_t bytes, const Access &access,
                     const WarpClocks &clocks) {
  constexpr size_t kManyReads = 2048;
  unsigned lane = access.thread % kWarpSize;
  for (uint32_t i = address / kChunkBytes; i * kChunkBytes < address + bytes;
       ++i) {
    Chunk &chunk = chunks[i];
    uint16_t own = getBytesIn(i, address, bytes);
    for (std::vector<Record> *records : {&chunk.writes, &chunk.reads}) {
      for (Record &other : *records) {
        uint16_t common = other.bytes & own;
        if (!common)
          continue;
        const Access &earlier = other.access;
        bool isOrdered =
            clocks.follows(lane, earlier.epoch) ||
            (access.isPipelined && access.epoch.agent == earlier.epoch.agent);
        // The other way round, completion implies the fence.
        if (!isOrdered ||
            (earlier.proxy == Proxy::Generic && access.proxy == Proxy::Async &&
             !clocks.followsThroughFence(lane, earlier.epoch)))
          return Conflict{earlier, i * kChunkBytes + std::countr_zero(common),
                          isOrdered};
        if (access.isWrite)
          other.bytes &= ~own;
      }
      if (!access.isWrite)
        break;
      std::erase_if(*records, [](const Record &other) { return !other.bytes; });
    }
    if (access.isWrite)
      chunk.written |= own;
    else if (chunk.reads.size() >= kManyReads &&
             chunk.reads.size() == chunk.reads.capacity())
      dropRepeats(chunk.reads);
    (access.isWrite ? chunk.writes : chunk.reads).push_back({access, own});
  }
  return std::nullopt;
}

} // namespace mlir::qgemm::simulator
