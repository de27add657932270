// qgemm.find_scale.

#include "Graph.h"
#include "Ops.h"
#include "Rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static std::optional<float> toFloat(FloatAttr attribute) {
  if (!attribute)
    return std::nullopt;
  return attribute.getValue().convertToFloat();
}

ScaleFinder::ScaleFinder(FindScaleOp op)
    : rule(op.getRule()), element(getElement(op)),
      largest(op.getLargest().convertToFloat()),
      minAmax(toFloat(op.getMinAmaxAttr()).value_or(0)),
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

double ScaleFinder::applyRule(float amax, float global) const {
  switch (rule) {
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

float ScaleFinder::summarize(const Magnitudes &block) const {
  if (!std::isfinite(block.sum))
    return std::numeric_limits<float>::quiet_NaN();
  if (rule != ScaleRule::Mean || block.count == 0)
    return block.largest;
  return static_cast<float>(block.sum / static_cast<double>(block.count));
}

Code ScaleFinder::getScale(float magnitude, float global) const {
  if (std::isnan(magnitude) || std::isnan(global))
    return element.saturate(std::numeric_limits<double>::quiet_NaN());
  double scale = magnitude == 0 && ifZero
                     ? *ifZero
                     : applyRule(std::max(magnitude, minAmax), global);
  // fmax also raises the NaN of zero over a global scale of zero.
  return element.saturate(
      std::max(std::fmax(scale, minScale), element.getSmallest()));
}

static Tile getElements(BlockAttr block, Point shape, Point index) {
  Tile tile{{0, 0}, shape};
  for (unsigned axis : {kRow, kColumn}) {
    if (block.isWhole(axis))
      continue;
    tile.first[axis] = index[axis] * block.getSize(axis);
    tile.end[axis] =
        std::min(tile.end[axis], tile.first[axis] + block.getSize(axis));
  }
  return tile;
}

void reference::forEachBlock(BlockAttr block, Point shape, Point grid,
                             function_ref<void(Point, const Tile &)> visit) {
  if (grid[kRow] == 0 || grid[kColumn] == 0)
    return;
  double perBlock = static_cast<double>(shape[kRow] * shape[kColumn]) /
                    static_cast<double>(grid[kRow] * grid[kColumn]);
  forEachTile(grid, {1, 256}, 5 * perBlock, [&](const Tile &tile) {
    for (Point index = tile.first; index[kColumn] < tile.end[kColumn];
         ++index[kColumn])
      visit(index, getElements(block, shape, index));
  });
}

void reference::findScale(FindScaleOp op, const Matrix &input, float global,
                          const Matrix &result) {
  ScaleFinder finder(op);
  auto visit = [&](Point index, const Tile &block) {
    Magnitudes magnitudes;
    for (int64_t r = block.first[kRow]; r < block.end[kRow]; ++r)
      for (int64_t c = block.first[kColumn]; c < block.end[kColumn]; ++c)
        magnitudes.add(std::abs(input.getValue(r, c)));
    result.setCode(index[kRow], index[kColumn],
                   finder.getScale(finder.summarize(magnitudes), global));
  };
  forEachBlock(op.getBlock(), input.getShape(), result.getShape(), visit);
}
