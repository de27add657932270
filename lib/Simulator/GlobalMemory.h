// The buffers of a launch, as one run of a cluster sees them.

#ifndef QGEMM_LIB_SIMULATOR_GLOBALMEMORY_H
#define QGEMM_LIB_SIMULATOR_GLOBALMEMORY_H

#include "Parser.h"
#include "qgemm/Simulator/Simulator.h"

namespace mlir::qgemm::simulator {

class GlobalMemory {
public:
  static constexpr size_t kMostStoreBytes = 16;

  struct Store {
    const Statement *statement;
    Buffer *buffer;
    size_t offset, bytes;
    std::array<uint8_t, kMostStoreBytes> before, after;
    /// A bit for each byte.
    uint16_t wasDefined;
  };

  /// A byte that is not defined reads as `undefined`.
  GlobalMemory(MutableArrayRef<Buffer> buffers, uint8_t undefined)
      : buffers(buffers), undefined(undefined) {}

  /// Null if no buffer allows the access.
  Buffer *find(uint64_t address, size_t bytes, bool isWrite) const;
  /// Says where an address is, by the nearest buffer.
  std::string describe(uint64_t address) const;

  /// Returns whether every byte was defined.
  bool read(const Buffer &buffer, uint64_t address,
            MutableArrayRef<uint8_t> into) const;
  void write(Buffer &buffer, uint64_t address, ArrayRef<uint8_t> data,
             const Statement *statement);

  ArrayRef<Store> getStores() const { return stores; }
  /// Takes back every store, but keeps the list of them.
  void undo();

private:
  MutableArrayRef<Buffer> buffers;
  uint8_t undefined;
  std::vector<Store> stores;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_GLOBALMEMORY_H
