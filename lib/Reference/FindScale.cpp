// qgemm.find_scale.

#include "Ops.h"

#include <algorithm>
#include <cmath>
#include <limits>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

namespace {
/// The magnitudes of one block.
struct Magnitudes {
  float largest = 0;
  /// Not finite if any element is not.
  double sum = 0;
  int64_t count = 0;
};

/// The op's attributes as plain numbers.
struct Rule {
  Rule(FindScaleOp op, float global);
  /// The scale, before it is fitted to its type.
  double apply(const Magnitudes &block) const;
  double scaleFor(float amax) const;

  ScaleRule kind;
  float largest, global, minAmax, minScale;
  std::optional<float> ifZero;
  int mantissaBits;
};
} // namespace

static std::optional<float> toFloat(FloatAttr attribute) {
  if (!attribute)
    return std::nullopt;
  return attribute.getValue().convertToFloat();
}

Rule::Rule(FindScaleOp op, float global)
    : kind(op.getRule()), largest(op.getLargest().convertToFloat()),
      global(global), minAmax(toFloat(op.getMinAmaxAttr()).value_or(0)),
      minScale(toFloat(op.getMinScaleAttr()).value_or(0)),
      ifZero(toFloat(op.getIfZeroAttr())),
      mantissaBits(static_cast<int>(op.getMantissaBits().value_or(0))) {}

static double floorToPowerOfTwo(double value) {
  if (value <= 0 || !std::isfinite(value))
    return value;
  return std::ldexp(1.0, std::ilogb(value));
}

static double ceilToPowerOfTwo(double value) {
  double below = floorToPowerOfTwo(value);
  return below == value ? value : 2 * below;
}

static double roundTiesUp(double value, int mantissaBits) {
  if (value == 0)
    return 0;
  double step = std::ldexp(floorToPowerOfTwo(value), -mantissaBits);
  return std::floor((value / step) + 0.5) * step;
}

double Rule::scaleFor(float amax) const {
  switch (kind) {
  case ScaleRule::Ratio:
  case ScaleRule::Mean:
    return amax / largest / global;
  case ScaleRule::RatioCeil:
    return ceilToPowerOfTwo(amax / largest / global);
  case ScaleRule::Floor:
    return floorToPowerOfTwo(amax) / floorToPowerOfTwo(largest);
  case ScaleRule::Ceil:
    return ceilToPowerOfTwo(amax) / floorToPowerOfTwo(largest);
  case ScaleRule::Even:
    return floorToPowerOfTwo(roundTiesUp(amax, mantissaBits)) /
           floorToPowerOfTwo(largest);
  }
  llvm_unreachable("unknown scale rule");
}

double Rule::apply(const Magnitudes &block) const {
  if (!std::isfinite(block.sum) || std::isnan(global))
    return std::numeric_limits<double>::quiet_NaN();
  float amax = block.largest;
  if (kind == ScaleRule::Mean && block.count != 0)
    amax = static_cast<float>(block.sum / static_cast<double>(block.count));
  double scale =
      amax == 0 && ifZero ? *ifZero : scaleFor(std::max(amax, minAmax));
  // fmax also raises the NaN of zero over a global scale of zero.
  return std::fmax(scale, minScale);
}

static Magnitudes measure(const Matrix &input, BlockAttr block, Point index) {
  Tile tile{{0, 0}, input.getShape()};
  for (unsigned axis : {kRow, kColumn}) {
    if (block.isWhole(axis))
      continue;
    tile.first[axis] = index[axis] * block.getSize(axis);
    tile.end[axis] =
        std::min(tile.end[axis], tile.first[axis] + block.getSize(axis));
  }
  Magnitudes magnitudes;
  for (int64_t r = tile.first[kRow]; r < tile.end[kRow]; ++r)
    for (int64_t c = tile.first[kColumn]; c < tile.end[kColumn]; ++c) {
      float magnitude = std::abs(input.getValue(r, c));
      magnitudes.largest = std::max(magnitudes.largest, magnitude);
      magnitudes.sum += magnitude;
      ++magnitudes.count;
    }
  return magnitudes;
}

void reference::findScale(FindScaleOp op, const Matrix &input, float global,
                          const Matrix &result) {
  if (result.isEmpty())
    return;
  Rule rule(op, global);
  BlockAttr block = op.getBlock();
  const Element &element = result.getElement();
  double smallest = element.getSmallest();
  double perBlock = static_cast<double>(input.getRows() * input.getColumns()) /
                    static_cast<double>(result.getRows() * result.getColumns());
  forEachTile(result.getShape(), {1, 256}, 5 * perBlock, [&](const Tile &tile) {
    int64_t row = tile.first[kRow];
    for (int64_t c = tile.first[kColumn]; c < tile.end[kColumn]; ++c) {
      double scale = rule.apply(measure(input, block, {row, c}));
      result.setCode(row, c,
                     element.saturate(scale < smallest ? smallest : scale));
    }
  });
}
