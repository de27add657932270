#include "SharedMemory.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

int64_t nvidia::countStageBytes(const TileBuffer &buffer) {
  return llvm::divideCeilSigned(buffer.countBytes(), Swizzle::kChunkBytes) *
         Swizzle::kChunkBytes;
}

Value nvidia::allocateShared(Emitter &b, const TileBuffer &buffer,
                             int64_t count) {
  // What TMA copies is a multiple of this, and must be aligned to it.
  constexpr int64_t kTmaAlignment = 128;
  int64_t bytes = countStageBytes(buffer);
  return allocateInKernel(
      b, kSharedMemory, count * bytes,
      std::max(buffer.swizzle.getPeriod(), std::gcd(bytes, kTmaAlignment)));
}
