// Blackwell's tensor memory: 128 lanes by 512 columns of words for each block.

#ifndef QGEMM_LIB_SIMULATOR_TENSORMEMORY_H
#define QGEMM_LIB_SIMULATOR_TENSORMEMORY_H

#include "SharedMemory.h"

namespace mlir::qgemm::simulator {

class Warp;

/// An address has its lane in the upper half, and its column in the lower.
class TensorMemory {
public:
  static constexpr uint32_t kLanes = 128, kColumns = 512, kLaneShift = 16;

  explicit TensorMemory(uint8_t undefined) : undefined(undefined) {}

  /// Nothing if there is no room now, or after a fault.
  std::optional<uint32_t> allocate(Warp &warp, uint32_t columns);
  void deallocate(Warp &warp, uint32_t address, uint32_t columns);
  void relinquish() { mayAllocate = false; }
  /// One that has not been freed, or null.
  const Statement *findAllocation() const;

  /// Checks an access to 32 lanes of one column, and gives their words. Null
  /// after a fault.
  uint8_t *access(Warp &warp, const Access &access, uint32_t address);

private:
  struct Allocation {
    uint32_t columns;
    const Statement *statement;
  };

  uint8_t undefined;
  bool mayAllocate = true;
  /// By their first columns.
  std::map<uint32_t, Allocation> allocations;
  /// Column after column. It is made when it is first needed.
  std::optional<SharedMemory> memory;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_TENSORMEMORY_H
