// Fits a scale and an offset to blocks of weights. Each lane of a vector has a
// block of its own, so no sum crosses lanes and none depends on their width.

#ifndef QGEMM_LIB_FORMATS_BLOCKFIT_H
#define QGEMM_LIB_FORMATS_BLOCKFIT_H

#include "qgemm/Formats/Search.h"

namespace mlir::qgemm::search {

inline constexpr int64_t kWarpSize = 32;
#ifdef __NVPTX__
/// A thread has one lane, and a warp's threads interleave their arrays.
inline constexpr int64_t kLanes = 1, kStride = kWarpSize;
#else
inline constexpr int64_t kLanes = 8, kStride = 1;
#endif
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

/// Part of an array in scratch memory.
struct Span {
  Floats &operator[](int64_t index) const { return data[index * kStride]; }
  /// It is cut short at the end of this one.
  Span slice(int64_t start, int64_t most) const {
    return {data + start * kStride, size - start < most ? size - start : most};
  }

  /// Calls `use` on each index and value. A GPU needs several loads in flight,
  /// and the compiler cannot move them over what `use` stores.
  template <typename Use>
  void forEach(Use use) const {
    constexpr int64_t kBatch = 4;
    int64_t at = 0;
    for (; at + kBatch <= size; at += kBatch) {
      Floats batch[kBatch] = {(*this)[at], (*this)[at + 1], (*this)[at + 2],
                              (*this)[at + 3]};
#pragma unroll
      for (int64_t i = 0; i < kBatch; ++i)
        use(at + i, batch[i]);
    }
    for (; at < size; ++at)
      use(at, (*this)[at]);
  }

  Floats *data;
  int64_t size;
};

class BlockFit {
public:
  /// `scratch` has room for any block that it is given.
  BlockFit(const Format &format, Floats *scratch)
      : format(format), values{scratch, 0} {}

  /// Makes `block` the one that the other methods work on. It must be finite.
  void setBlock(Span block);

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
  float count() const { return static_cast<float>(values.size); }
  Sums add(const Fit &fit) const;
  Fit withError(Fit fit, const Sums &sums) const;
  Fit refine(const Fit &start, const ScaleType &type, bool movesMinimum) const;
  Fit searchScale(const ScaleType &type, Floats zero) const;
  Fit searchMinimum(const ScaleType &type) const;

  const Format &format;
  /// The values over `unit`, their largest magnitude, so that no square
  /// overflows.
  Span values;
  Floats unit, least, most, sumOfX, sumOfXx;
};

} // namespace mlir::qgemm::search

#endif // QGEMM_LIB_FORMATS_BLOCKFIT_H
