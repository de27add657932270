// Quantizes weights by searching each block's scale and offset for the least
// squared error. It needs no calibration data, and gives the same bytes on any
// machine.

#ifndef QGEMM_FORMATS_SEARCH_H
#define QGEMM_FORMATS_SEARCH_H

#include "qgemm/Runtime/Runtime.h"

#include <span>

namespace mlir::qgemm::search {

enum class Offset : uint8_t {
  None,
  /// One of the levels, which is subtracted from the others.
  ZeroPoint,
  /// A number of the scales' type, which is added to the scaled levels.
  Minimum
};

/// A floating-point type.
struct ScaleType {
  int fractionBits;
  /// The smallest positive number, the smallest normal one, and the largest.
  float smallest, smallestNormal, largest;
};

struct Format {
  /// What the codes stand for, in increasing order: at most 16 numbers, or up
  /// to 256 consecutive integers. With an offset, those start from 0.
  std::span<const float> levels;
  ScaleType scale;
  bool allowsNegativeScales;
  Offset offset;
  /// The columns that share a scale, and those that share an integer by which
  /// it and the minimum are multiplied.
  int64_t block, subBlock;
  /// The largest of those integers, or 0 if there are none.
  int largestSubScale;
};

/// Row-major matrices. Those that a format lacks are not written.
struct Result {
  /// Positions among the levels.
  uint8_t *codes;
  float *scales, *offsets;
  int8_t *subScales, *subMinimums;
};

/// A block with a NaN or an infinity gets a scale of NaN.
QGEMM_EXPORT void quantize(const Format &format, const float *values,
                           int64_t rows, int64_t columns, const Result &result);

} // namespace mlir::qgemm::search

#endif // QGEMM_FORMATS_SEARCH_H
