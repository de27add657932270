// Each candidate rounds the block to its levels, and least squares then gives
// the best scale and minimum for those.

#include "BlockFit.h"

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
  Floats subnormal =
      roundWithin(magnitude / type.smallest, 1, 0x1p22F) * type.smallest;
  if (dropped > 0)
    magnitude = magnitude < type.smallestNormal ? subnormal : normal;
  return x < 0 ? -magnitude : x > 0 ? magnitude : Floats(0);
}

void Fit::keepBetter(const Fit &other) {
  Words isBetter = other.error < error;
  scale = isBetter ? other.scale : scale;
  zero = isBetter ? other.zero : zero;
  minimum = isBetter ? other.minimum : minimum;
  error = isBetter ? other.error : error;
}

BlockFit::BlockFit(const Format &format) : format(format), isUniform(true) {
  float wanted = std::floor(format.levels.front());
  for (float level : format.levels)
    isUniform &= level == wanted++;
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
  Floats meanSquare = 0;
  for (Floats value : block) {
    Floats x = values.emplace_back(value / unit);
    meanSquare += x * x / static_cast<float>(block.size());
  }
  // A model leans on its large weights, so clipping one costs it more than the
  // squared error says.
  static float A = getenv("WA") ? atof(getenv("WA")) : 1,
               B = getenv("WB") ? atof(getenv("WB")) : 1;
  weights.clear();
  sumOfWeights = sumOfX = sumOfXx = 0;
  for (Floats x : values) {
    Floats weight = weights.emplace_back(A * meanSquare + B * x * x + 0x1p-20F);
    sumOfWeights += weight;
    sumOfX += weight * x;
    sumOfXx += weight * x * x;
  }
}

Floats BlockFit::encode(Floats value, const Fit &fit) const {
  std::span<const float> levels = format.levels;
  Floats x =
      fit.scale == 0 ? fit.zero : (value - fit.minimum) / fit.scale + fit.zero;
  if (isUniform)
    return roundWithin(x, levels.front(), levels.back()) - levels.front();
  Floats position = 0;
  for (size_t i = 1; i < levels.size(); ++i)
    position += x > (levels[i - 1] + levels[i]) / 2 ? Floats(1) : Floats(0);
  return position;
}

BlockFit::Sums BlockFit::add(const Fit &fit) const {
  std::span<const float> levels = format.levels;
  Floats factor = fit.scale == 0 ? Floats(0) : unit / fit.scale;
  Floats minimum = fit.minimum / unit;
  Sums sums;
  auto addEach = [&](auto findLevel) {
    for (size_t i = 0; i < values.size(); ++i) {
      Floats q = findLevel((values[i] - minimum) * factor);
      Floats weighted = weights[i] * q;
      sums.q += weighted;
      sums.qq += weighted * q;
      sums.qx += weighted * values[i];
    }
  };
  if (isUniform) {
    Floats low = levels.front() - fit.zero, high = levels.back() - fit.zero;
    addEach([&](Floats x) { return roundWithin(x, low, high); });
    return sums;
  }
  addEach([&](Floats x) {
    Floats level = levels.front();
    for (size_t i = 1; i < levels.size(); ++i)
      level = x > (levels[i - 1] + levels[i]) / 2 ? levels[i] : level;
    return level;
  });
  return sums;
}

Fit BlockFit::withError(Fit fit, const Sums &sums) const {
  Floats s = fit.scale / unit, m = fit.minimum / unit;
  fit.error = sumOfXx + s * (s * sums.qq - 2 * sums.qx) +
              m * (m * sumOfWeights + 2 * (s * sums.q - sumOfX));
  return fit;
}

Fit BlockFit::measure(Fit fit) const { return withError(fit, add(fit)); }

Fit BlockFit::refine(const Fit &start, const ScaleType &type,
                     bool movesMinimum) const {
  Fit fit = start;
  fit.scale = roundTo(type, fit.scale);
  fit.minimum = roundTo(type, fit.minimum);
  Sums sums = add(fit);
  Fit best = withError(fit, sums);

  Floats scale = sums.qx / sums.qq;
  if (movesMinimum) {
    scale = (sumOfWeights * sums.qx - sums.q * sumOfX) /
            (sumOfWeights * sums.qq - sums.q * sums.q);
    fit.minimum =
        roundTo(type, (sumOfX - scale * sums.q) / sumOfWeights * unit);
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
  for (float sign :
       std::span<const float>({1.0F, -1.0F}).first(triesBoth ? 2 : 1)) {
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
