// The swizzle that TMA and the tensor cores apply to addresses in shared
// memory.

#ifndef QGEMM_LIB_SIMULATOR_INSTRUCTIONS_SWIZZLE_H
#define QGEMM_LIB_SIMULATOR_INSTRUCTIONS_SWIZZLE_H

#include <cstdint>

namespace mlir::qgemm::simulator {

/// The unit that a swizzle moves.
inline constexpr uint32_t kSwizzleUnit = 16;

/// For a width of 32, 64 or 128 bytes, 1, 2 or 3 bits from bit 7 are XORed into
/// those from bit 4. A width of 0 changes nothing.
inline uint32_t swizzle(uint32_t address, uint32_t width) {
  return width ? address ^ (address >> 3 & (width - kSwizzleUnit)) : address;
}

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_INSTRUCTIONS_SWIZZLE_H
