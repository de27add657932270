// Quantizes weights by searching each block's scale and offset for the least
// squared error. It needs no calibration data, and gives the same bytes on any
// machine. A GPU runs the same source, which is compiled for it with no
// standard library.

#ifndef QGEMM_FORMATS_SEARCH_H
#define QGEMM_FORMATS_SEARCH_H

#include "qgemm/Runtime/Runtime.h"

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

/// What the codes stand for.
struct Levels {
  static constexpr int kMostEntries = 15;
  /// A level, and the value above which it is nearer than the one before.
  struct Entry {
    float threshold, level;
  };

  /// `values` are in increasing order: at most 16 numbers, or up to 256
  /// consecutive integers.
  QGEMM_EXPORT static Levels of(const float *values, int count);

  float first, last;
  int count;
  bool areConsecutive;
  /// Otherwise, all but the first, and then entries that no value reaches.
  Entry table[kMostEntries];
};

struct Format {
  /// With an offset, they start from 0.
  Levels levels;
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
struct Job {
  Format format;
  /// A row-major matrix.
  const float *values;
  int64_t rows, columns;
  Result result;
};

/// Does it on the host's threads.
QGEMM_EXPORT void quantize(const Job &job);

/// The floats of a GPU's memory that `launch` needs.
QGEMM_EXPORT int64_t measureWorkspace(const Job &job);

/// Launches a job whose matrices are on the current context's GPU. Returns a
/// QGemmStatus.
int32_t launch(const Job &job, float *workspace, void *stream);

} // namespace mlir::qgemm::search

#endif // QGEMM_FORMATS_SEARCH_H
