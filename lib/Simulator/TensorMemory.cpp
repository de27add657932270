#include "Cluster.h"

namespace mlir::qgemm::simulator {

static constexpr uint32_t kWordBytes = 4, kLeastColumns = 32;

std::optional<uint32_t> TensorMemory::allocate(Warp &warp, uint32_t columns) {
  if (!mayAllocate)
    warp.fail(0, "the block has given up its permit to allocate tensor memory");
  if (columns < kLeastColumns || columns > kColumns ||
      !std::has_single_bit(columns))
    warp.fail(
        0, "tensor memory comes in powers of two from 32 to 512 columns, not " +
               Twine(columns));
  uint32_t first = 0;
  for (const auto &[start, allocation] : allocations)
    if (first + columns > start)
      first = start + allocation.columns;
  if (first + columns > kColumns || warp.cluster.hasFailed())
    return std::nullopt;
  if (!memory)
    memory.emplace(kLanes * kColumns * kWordBytes, undefined);
  allocations[first] = {columns, warp.statement};
  return first;
}

void TensorMemory::deallocate(Warp &warp, uint32_t address, uint32_t columns) {
  auto found = allocations.find(address);
  if (found == allocations.end() || found->second.columns != columns)
    return warp.fail(0, "no such tensor memory has been allocated");
  // Another block may write there next.
  Access write = warp.describeAccess(0, warp.clocks.getEpoch(0), true);
  for (uint32_t column = 0; column < columns; ++column)
    for (uint32_t lane = 0; lane < kLanes; lane += kWarpSize)
      access(warp, write, address + column + (lane << kLaneShift));
  allocations.erase(found);
  warp.cluster.signal();
}

const Statement *TensorMemory::findAllocation() const {
  return allocations.empty() ? nullptr : allocations.begin()->second.statement;
}

uint8_t *TensorMemory::access(Warp &warp, const Access &access,
                              uint32_t address) {
  constexpr uint32_t kBytes = kWarpSize * kWordBytes;
  uint32_t lane = address >> kLaneShift,
           column = static_cast<uint16_t>(address);
  auto describePlace = [&] {
    return ("column " + Twine(column) + " of tensor memory, from lane " +
            Twine(lane))
        .str();
  };
  auto holds = [&](const auto &entry) {
    return column - entry.first < entry.second.columns;
  };
  if (lane >= kLanes || lane % kWarpSize || llvm::none_of(allocations, holds)) {
    warp.fail(access.thread % kWarpSize, "out of bounds: " + describePlace());
    return nullptr;
  }
  uint32_t start = kSharedStart + (column * kLanes + lane) * kWordBytes;
  if (!access.isWrite && !memory->isWritten(start, kBytes))
    warp.cluster.undefinedReads.insert(access.statement);
  if (auto conflict = memory->record(start, kBytes, access, warp.clocks))
    warp.fail(access.thread % kWarpSize, "race on " + describePlace(),
              "is not ordered after " +
                  warp.cluster.describe(conflict->earlier));
  return warp.cluster.hasFailed() ? nullptr : memory->at(start);
}

} // namespace mlir::qgemm::simulator
