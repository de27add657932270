// Each candidate rounds the block to its levels, and least squares then gives
// the best scale and minimum for those.

#include "BlockFit.h"

using namespace mlir::qgemm;
using namespace mlir::qgemm::search;

using Words = int32_t __attribute__((ext_vector_type(kLanes)));

/// The candidates stretch a block's range from a little inside the outermost
/// levels to a little past them.
static constexpr int kFirstStretch = -4, kLastStretch = 7;

Floats search::roundTo(const ScaleType &type, Floats x) {
  Floats magnitude = min(max(abs(x), type.smallest), type.largest);
  int dropped = 23 - type.fractionBits;
  Words bits = __builtin_bit_cast(Words, magnitude) + (1 << dropped >> 1);
  Floats normal = __builtin_bit_cast(Floats, bits >> dropped << dropped);
  // Dividing by f32's own smallest numbers would be slow, and gain nothing.
  if (dropped > 0)
    magnitude =
        magnitude < type.smallestNormal
            ? roundWithin(magnitude / type.smallest, 1, 0x1p22F) * type.smallest
            : normal;
  return x < 0 ? -magnitude : x > 0 ? magnitude : Floats(0);
}

void Fit::keepBetter(const Fit &other) {
  Words isBetter = other.error < error;
  scale = isBetter ? other.scale : scale;
  zero = isBetter ? other.zero : zero;
  minimum = isBetter ? other.minimum : minimum;
  error = isBetter ? other.error : error;
}

void BlockFit::setBlock(Span block) {
  least = most = block[0];
  block.forEach([&](int64_t, const Floats &value) {
    least = min(least, value);
    most = max(most, value);
  });
  unit = max(max(-least, most), __FLT_MIN__);
  least /= unit;
  most /= unit;

  values.size = block.size;
  sumOfX = sumOfXx = 0;
  block.forEach([&](int64_t i, const Floats &value) {
    Floats x = values[i] = value / unit;
    sumOfX += x;
    sumOfXx += x * x;
  });
}

Floats BlockFit::encode(Floats value, const Fit &fit) const {
  const Levels &levels = format.levels;
  Floats x =
      fit.scale == 0 ? fit.zero : (value - fit.minimum) / fit.scale + fit.zero;
  if (levels.areConsecutive)
    return roundWithin(x, levels.first, levels.last) - levels.first;
  Floats position = 0;
#pragma unroll
  for (const Levels::Entry &entry : levels.table)
    position += x > entry.threshold ? Floats(1) : Floats(0);
  return position;
}

/// Nearly all the time goes here. A value `x` is rounded as `x * factor +
/// shift`, to a level from `low` to `high`: an integer, or one of the table.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void addUp(Span values, const Floats (&rounding)[4],
                  const Levels &levels, Floats (&sums)[3]) {
  auto [factor, shift, low, high] = rounding;
  Floats sumOfQ = 0, sumOfQq = 0, sumOfQx = 0;
  auto add = [&](const Floats &q, const Floats &value)
                 __attribute__((always_inline)) {
                   sumOfQ += q;
                   sumOfQq += q * q;
                   sumOfQx += q * value;
                 };
  if (levels.areConsecutive) {
    // Several loads must be in flight on a GPU.
#pragma unroll 8
    for (int64_t at = 0; at < values.size; ++at) {
      Floats x = values[at] * factor + shift;
      x = x > low ? x : low;
      add((x < high ? x : high) + kNoFraction - kNoFraction, values[at]);
    }
  } else {
#pragma unroll 2
    for (int64_t at = 0; at < values.size; ++at) {
      Floats x = values[at] * factor + shift, q = low;
#pragma unroll
      for (const Levels::Entry &entry : levels.table)
        q = x > entry.threshold ? Floats(entry.level) : q;
      add(q, values[at]);
    }
  }
  sums[0] = sumOfQ;
  sums[1] = sumOfQq;
  sums[2] = sumOfQx;
}

BlockFit::Sums BlockFit::add(const Fit &fit) const {
  Floats factor = fit.scale == 0 ? Floats(0) : unit / fit.scale;
  Floats sums[3];
  addUp(values,
        {factor, -fit.minimum / unit * factor, format.levels.first - fit.zero,
         format.levels.last - fit.zero},
        format.levels, sums);
  return {sums[0], sums[1], sums[2]};
}

Fit BlockFit::withError(Fit fit, const Sums &sums) const {
  Floats s = fit.scale / unit, m = fit.minimum / unit;
  fit.error = sumOfXx + s * (s * sums.qq - 2 * sums.qx) +
              m * (m * count() + 2 * (s * sums.q - sumOfX));
  return fit;
}

Fit BlockFit::measure(Fit fit) const { return withError(fit, add(fit)); }

Fit BlockFit::refine(const Fit &start, const ScaleType &type,
                     bool movesMinimum) const {
  Fit fit = start;
  fit.scale = roundTo(type, fit.scale);
  if (movesMinimum)
    fit.minimum = roundTo(type, fit.minimum);
  Sums sums = add(fit);
  Fit best = withError(fit, sums);

  Floats scale = sums.qx / sums.qq;
  if (movesMinimum) {
    scale = (count() * sums.qx - sums.q * sumOfX) /
            (count() * sums.qq - sums.q * sums.q);
    fit.minimum = roundTo(type, (sumOfX - scale * sums.q) / count() * unit);
    // Integers that multiply a minimum have no sign.
    if (format.largestSubScale && !format.allowsNegativeScales)
      fit.minimum = min(fit.minimum, 0);
  }
  fit.scale = roundTo(type, scale * unit);
  best.keepBetter(withError(fit, sums));
  return best;
}

Fit BlockFit::searchScale(const ScaleType &type, Floats zero) const {
  Floats low = format.levels.first - zero, high = format.levels.last - zero;
  // About a tenth of the gap between levels, or a third of that between scales.
  float step = __builtin_fmaxf(0.25F / static_cast<float>(format.levels.count),
                               type.fractionBits < 4 ? 0.06F : 0.0F);
  Fit best;
  bool triesBoth = format.allowsNegativeScales &&
                   format.offset == Offset::None &&
                   format.levels.first != -format.levels.last;
  for (int side = 0; side <= int{triesBoth}; ++side) {
    float sign = side ? -1 : 1;
    Floats up = sign > 0 ? most : -least, down = sign > 0 ? least : -most;
    Floats fitting = max(high > 0 ? up / high : Floats(0),
                         low < 0 ? down / low : Floats(0)) *
                     unit * sign;
    for (int i = kFirstStretch; i <= kLastStretch; ++i)
      best.keepBetter(refine(
          {fitting / (1 + static_cast<float>(i) * step), zero}, type, false));
  }
  return best;
}

Fit BlockFit::searchMinimum(const ScaleType &type) const {
  float top = format.levels.last, step = 0.25F / top;
  Floats bottom = format.largestSubScale && !format.allowsNegativeScales
                      ? min(least, 0)
                      : least;
  Fit best;
  for (int i = kFirstStretch; i <= kLastStretch; ++i) {
    Floats scale = (most - bottom) / top / (1 + static_cast<float>(i) * step);
    // The levels start at the least value, or end at the greatest.
    for (int side = 0; side < 2; ++side) {
      Floats minimum = side ? min(most - scale * top, most) : bottom;
      if (format.largestSubScale && !format.allowsNegativeScales)
        minimum = min(minimum, 0);
      best.keepBetter(refine({scale * unit, 0, minimum * unit}, type, true));
    }
  }
  best.keepBetter(refine(best, type, true));
  return best;
}

Fit BlockFit::search(const ScaleType &type) const {
  // A sub-block's ideal scale is an f32.
  ScaleType own = type;
  if (format.largestSubScale)
    own = {23, __FLT_DENORM_MIN__, __FLT_MIN__, __FLT_MAX__};
  if (format.offset == Offset::Minimum)
    return searchMinimum(own);
  bool hasZero = format.offset == Offset::ZeroPoint;
  float top = format.levels.last;
  Floats below = -min(least, 0), zero = top * below / (max(most, 0) + below);
  Fit best;
  for (int side = 0; side <= int{hasZero}; ++side) {
    Fit fit = searchScale(
        own, hasZero ? roundWithin(zero + (side ? 0.5F : -0.5F), 0, top) : 0);
    if (side == 0)
      best = fit;
    best.keepBetter(fit);
  }
  return best;
}
