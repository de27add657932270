// What find_scale does to one block, and quantize to one element.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_RULES_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_RULES_H

#include "qgemm/Reference/Matrix.h"

namespace mlir::qgemm::reference {

/// The magnitudes of one block.
struct Magnitudes {
  void add(float magnitude) {
    largest = std::max(largest, magnitude);
    sum += magnitude;
    ++count;
  }

  float largest = 0;
  /// Not finite if any element is not.
  double sum = 0;
  int64_t count = 0;
};

class ScaleFinder {
public:
  explicit ScaleFinder(FindScaleOp op);

  /// The one magnitude that the rule looks at, or NaN.
  float summarize(const Magnitudes &block) const;
  /// `global` is 1 if the op has none.
  Code getScale(float magnitude, float global) const;

private:
  double applyRule(float amax, float global) const;

  ScaleRule rule;
  Element element;
  float largest, minAmax, minScale;
  std::optional<float> ifZero;
  int mantissaBits;
};

/// Calls `visit(index, elements)` for each block of a matrix of `shape`, on
/// several threads. `grid` is the number of blocks.
void forEachBlock(BlockAttr block, Point shape, Point grid,
                  function_ref<void(Point, const Tile &)> visit);

class Quantizer {
public:
  explicit Quantizer(QuantizeOp op);

  Code getCode(float value, float scale, float zero) const;

private:
  Element element;
  Encoding encoding;
  Rounding ties;
  std::optional<float> numerator;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_RULES_H
