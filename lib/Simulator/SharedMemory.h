// Memory that a block's threads share, with a record of who has accessed each
// byte. It serves for tensor memory too.

#ifndef QGEMM_LIB_SIMULATOR_SHAREDMEMORY_H
#define QGEMM_LIB_SIMULATOR_SHAREDMEMORY_H

#include "Ordering.h"
#include "Parser.h"

namespace mlir::qgemm::simulator {

enum class Proxy : uint8_t { Generic, Async };

struct Access {
  const Statement *statement;
  /// What a thread must follow to know that the access is over.
  Epoch epoch;
  /// The thread's index in its cluster.
  uint16_t thread;
  bool isWrite;
  Proxy proxy = Proxy::Generic;
  /// Whether it starts only after the earlier accesses of its agent.
  bool isPipelined = false;
};

class SharedMemory {
public:
  struct Conflict {
    Access earlier;
    uint32_t address;
    /// The two are ordered, but by different proxies.
    bool lacksOnlyFence;
  };

  /// Every byte starts as `undefined`.
  SharedMemory(uint32_t bytes, uint8_t undefined);

  bool contains(uint64_t address, uint64_t bytes) const {
    return address >= kSharedStart && address + bytes <= data.size();
  }
  uint32_t getSize() const { return data.size() - kSharedStart; }
  uint8_t *at(uint32_t address) { return &data[address]; }
  bool isWritten(uint32_t address, uint32_t bytes) const;

  /// Notes an access by a lane that has these clocks, and returns an earlier
  /// one that it races with. An asynchronous access is noted as it is issued.
  std::optional<Conflict> record(uint32_t address, uint32_t bytes,
                                 const Access &access,
                                 const WarpClocks &clocks);
  /// Makes bytes of one chunk as if they had never been accessed.
  void forget(uint32_t address, uint32_t bytes);

private:
  static constexpr uint32_t kChunkBytes = 16;

  struct Record {
    Access access;
    /// A bit for each byte of the chunk.
    uint16_t bytes;
  };
  /// The last write of each byte, and the reads since.
  struct Chunk {
    std::vector<Record> writes, reads;
    uint16_t written = 0;
  };

  static uint16_t getBytesIn(uint32_t chunk, uint32_t address, uint32_t bytes);
  static void dropRepeats(std::vector<Record> &reads);

  std::vector<uint8_t> data;
  std::vector<Chunk> chunks;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_SHAREDMEMORY_H
