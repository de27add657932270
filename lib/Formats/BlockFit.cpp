// Each candidate rounds the block to its levels, and least squares then gives
// the best scale and minimum for those.

#include "BlockFit.h"

#include <array>
#include <cfloat>
#include <cmath>
#include <cstdlib>

using namespace mlir::qgemm;
using namespace mlir::qgemm::search;

using Words = int32_t __attribute__((ext_vector_type(kLanes)));

/// The candidates stretch a block's range from a little inside the outermost
/// levels to a little past them.
static constexpr int kFirstStretch = -4, kLastStretch = 7;
static constexpr ScaleType kF32 = {23, FLT_TRUE_MIN, FLT_MIN, FLT_MAX};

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

BlockFit::BlockFit(const Format &format) : format(format) {
  std::span<const float> levels = format.levels;
  bool isUniform = true;
  for (float wanted = std::floor(levels.front()); float level : levels)
    isUniform &= level == wanted++;
  for (size_t i = 1; i < levels.size() && !isUniform; ++i)
    table.push_back({(levels[i - 1] + levels[i]) / 2, levels[i]});
}

void BlockFit::setBlock(std::span<const Floats> block) {
  least = most = block.front();
  for (Floats value : block) {
    least = min(least, value);
    most = max(most, value);
  }
  unit = max(max(-least, most), FLT_MIN);
  least /= unit;
  most /= unit;

  values.clear();
  sumOfX = sumOfXx = 0;
  for (Floats value : block) {
    Floats x = values.emplace_back(value / unit);
    sumOfX += x;
    sumOfXx += x * x;
  }
}

Floats BlockFit::encode(Floats value, const Fit &fit) const {
  std::span<const float> levels = format.levels;
  Floats x =
      fit.scale == 0 ? fit.zero : (value - fit.minimum) / fit.scale + fit.zero;
  if (table.empty())
    return roundWithin(x, levels.front(), levels.back()) - levels.front();
  Floats position = 0;
  for (const Entry &entry : table)
    position += x > entry.threshold ? Floats(1) : Floats(0);
  return position;
}

/// Nearly all the time goes here. A value `x` is rounded as `x * factor +
/// shift`, to a level from `low` to `high`: an integer, or one of `table`.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void addUp(std::span<const Floats> values,
                  const std::array<Floats, 4> &rounding,
                  std::span<const Entry> table, std::array<Floats, 3> &sums) {
  auto [factor, shift, low, high] = rounding;
  Floats sumOfQ = 0, sumOfQq = 0, sumOfQx = 0;
  // clang leaves the iterators of a function with clones undefined.
  // NOLINTBEGIN(modernize-loop-convert)
  for (size_t at = 0; at < values.size(); ++at) {
    Floats value = values[at], x = value * factor + shift, q = low;
    if (table.empty()) {
      x = x > low ? x : low;
      q = (x < high ? x : high) + kNoFraction - kNoFraction;
    }
    for (size_t i = 0; i < table.size(); ++i)
      q = x > table[i].threshold ? table[i].level : q;
    sumOfQ += q;
    sumOfQq += q * q;
    sumOfQx += q * value;
  }
  // NOLINTEND(modernize-loop-convert)
  sums = {sumOfQ, sumOfQq, sumOfQx};
}

BlockFit::Sums BlockFit::add(const Fit &fit) const {
  Floats factor = fit.scale == 0 ? Floats(0) : unit / fit.scale;
  std::array<Floats, 3> sums;
  addUp(values,
        {factor, -fit.minimum / unit * factor, format.levels.front() - fit.zero,
         format.levels.back() - fit.zero},
        table, sums);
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
  Floats low = format.levels.front() - zero, high = format.levels.back() - zero;
  // About a tenth of the gap between levels, or a third of that between scales.
  float step = std::max(0.25F / static_cast<float>(format.levels.size()),
                        type.fractionBits < 4 ? 0.06F : 0.0F);
  Fit best;
  bool triesBoth = format.allowsNegativeScales &&
                   format.offset == Offset::None &&
                   format.levels.front() != -format.levels.back();
  for (float sign : {1.0F, -1.0F}) {
    if (sign < 0 && !triesBoth)
      break;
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
  float top = format.levels.back(), step = 0.25F / top;
  Floats bottom = format.largestSubScale && !format.allowsNegativeScales
                      ? min(least, 0)
                      : least;
  Fit best;
  for (int i = kFirstStretch; i <= kLastStretch; ++i) {
    Floats scale = (most - bottom) / top / (1 + static_cast<float>(i) * step);
    // The levels start at the least value, or end at the greatest.
    for (Floats minimum : {bottom, min(most - scale * top, most)}) {
      if (format.largestSubScale && !format.allowsNegativeScales)
        minimum = min(minimum, 0);
      best.keepBetter(refine({scale * unit, 0, minimum * unit}, type, true));
    }
  }
  best.keepBetter(refine(best, type, true));
  return best;
}

Fit BlockFit::search(const ScaleType &type) const {
  const ScaleType &own = format.largestSubScale ? kF32 : type;
  if (format.offset == Offset::Minimum)
    return searchMinimum(own);
  if (format.offset == Offset::None)
    return searchScale(own, 0);
  float top = format.levels.back();
  Floats below = -min(least, 0), zero = top * below / (max(most, 0) + below);
  Fit best = searchScale(own, roundWithin(zero - 0.5F, 0, top));
  best.keepBetter(searchScale(own, roundWithin(zero + 0.5F, 0, top)));
  return best;
}
