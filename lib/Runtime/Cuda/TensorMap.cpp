// Makes the descriptors that TMA copies read.

#include "qgemm/Runtime/CudaDriver.h"

#include <bit>

#include <cstring>

using namespace mlir::qgemm;

static constexpr size_t kMapBytes = 128;
/// What TMA demands of a matrix's address and of its row stride.
static constexpr int64_t kAlignment = 16;

/// A copy only moves bits, so an unsigned type serves every element.
static int getDataType(int64_t elementBytes) {
  constexpr int kUint64 = 4;
  return elementBytes == 8 ? kUint64 : std::countr_zero<uint64_t>(elementBytes);
}

/// The driver numbers the widths 32, 64 and 128 from 1.
static int getSwizzle(int64_t bytes) {
  return bytes == 0 ? 0 : std::countr_zero<uint64_t>(bytes / 16);
}

int32_t qgemmRtMakeTensorMap(void *map, void *data, int64_t elementBytes,
                             int64_t rows, int64_t columns, int64_t strideBytes,
                             int64_t boxRows, int64_t boxColumns,
                             int64_t swizzleBytes, int64_t count,
                             int64_t everyBytes) {
  if (rows == 0 || columns == 0) {
    std::memset(map, 0, kMapBytes);
    return QGEMM_OK;
  }
  // Frameworks give a lone row any stride, but the driver still checks it.
  if (rows == 1)
    strideBytes =
        (columns * elementBytes + kAlignment - 1) / kAlignment * kAlignment;
  if (count == 1)
    everyBytes = rows * strideBytes;
  if (int64_t offset = reinterpret_cast<intptr_t>(data) % kAlignment)
    return qgemmRtReject("the address of a TMA operand, modulo 16,", offset, "",
                         0);
  if (strideBytes % kAlignment != 0)
    return qgemmRtReject("the row stride of a TMA operand, in bytes,",
                         strideBytes, "a multiple of ", kAlignment);
  if (everyBytes % kAlignment != 0)
    return qgemmRtReject("the matrix stride of a TMA operand, in bytes,",
                         everyBytes, "a multiple of ", kAlignment);

  // The driver lists axes from the fastest, and leaves out its stride.
  const uint64_t shape[] = {static_cast<uint64_t>(columns),
                            static_cast<uint64_t>(rows),
                            static_cast<uint64_t>(count)};
  const uint64_t strides[] = {static_cast<uint64_t>(strideBytes),
                              static_cast<uint64_t>(everyBytes)};
  const uint32_t box[] = {static_cast<uint32_t>(boxColumns),
                          static_cast<uint32_t>(boxRows), 1};
  const uint32_t steps[] = {1, 1, 1};
  return cuda::Driver::get().encodeTensorMap(
      map, getDataType(elementBytes), count ? 3 : 2, data, shape, strides, box,
      steps, cuda::kMapInterleaveNone, getSwizzle(swizzleBytes),
      cuda::kMapPromoteNone, cuda::kMapFillZero);
}
