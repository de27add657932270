// Fits a scale and an offset to blocks of weights. Each lane of a vector has a
// block of its own, so no sum crosses lanes and none depends on their width.

#ifndef QGEMM_LIB_FORMATS_BLOCKFIT_H
#define QGEMM_LIB_FORMATS_BLOCKFIT_H

#include "qgemm/Formats/Search.h"

#include <vector>

namespace mlir::qgemm::search {

inline constexpr int64_t kLanes = 8;
using Floats = float __attribute__((ext_vector_type(kLanes)));

/// Adding this and taking it away again rounds to an integer.
inline constexpr float kNoFraction = 0x1.8p23F;

inline Floats abs(Floats x) { return __builtin_elementwise_abs(x); }
inline Floats min(Floats x, Floats y) { return x < y ? x : y; }
inline Floats max(Floats x, Floats y) { return x > y ? x : y; }
/// To the nearest integer within the limits, ties to even. NaN gives `least`.
inline Floats roundWithin(Floats x, Floats least, Floats most) {
  return min(max(x, least), most) + kNoFraction - kNoFraction;
}

/// The nearest finite number of a type. Only zero gives zero.
Floats roundTo(const ScaleType &type, Floats x);

/// A block's values stand for `(level - zero) * scale + minimum`.
struct Fit {
  /// Takes the lanes of `other` that have a smaller error.
  void keepBetter(const Fit &other);

  Floats scale = 0, zero = 0, minimum = 0;
  Floats error = __builtin_inff();
};

/// A level, and the value above which it is nearer than the one before.
struct Entry {
  Floats threshold, level;
};

class BlockFit {
public:
  explicit BlockFit(const Format &format);

  /// Makes `block` the one that the other methods work on. It must be finite.
  void setBlock(std::span<const Floats> block);

  /// The best that it finds, with a scale and a minimum of `type`.
  Fit search(const ScaleType &type) const;
  /// `fit`, with the error that it has.
  Fit measure(Fit fit) const;
  /// The position of the level that is nearest to `value` under `fit`.
  Floats encode(Floats value, const Fit &fit) const;

private:
  /// Sums over the levels `q` that are nearest to the values `x`.
  struct Sums {
    Floats q = 0, qq = 0, qx = 0;
  };
  float count() const { return static_cast<float>(values.size()); }
  Sums add(const Fit &fit) const;
  Fit withError(Fit fit, const Sums &sums) const;
  Fit refine(const Fit &start, const ScaleType &type, bool movesMinimum) const;
  Fit searchScale(const ScaleType &type, Floats zero) const;
  Fit searchMinimum(const ScaleType &type) const;

  const Format &format;
  /// Empty if the levels are consecutive integers.
  std::vector<Entry> table;
  /// The values over `unit`, their largest magnitude, so that no square
  /// overflows.
  std::vector<Floats> values;
  Floats unit, least, most, sumOfX, sumOfXx;
};

} // namespace mlir::qgemm::search

#endif // QGEMM_LIB_FORMATS_BLOCKFIT_H
