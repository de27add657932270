// The scales, codes and dequantized values that inputs within bounds give.

#include "../Interpreter/Graph.h"
#include "../Interpreter/Rules.h"
#include "Estimate.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static constexpr Element kF32 = Element::getF32();

/// The interval of the magnitude that the rule looks at.
static Interval summarize(const ScaleFinder &finder, const Bounds &input,
                          const Tile &block) {
  Magnitudes least, most;
  Interval summary;
  for (int64_t r = block.first[kRow]; r < block.end[kRow]; ++r)
    for (int64_t c = block.first[kColumn]; c < block.end[kColumn]; ++c) {
      Interval magnitude =
          mapInterval(input.get(r, c), [](double x) { return std::abs(x); });
      if (std::isinf(magnitude.low))
        return Interval::of(NAN);
      if (magnitude.mayBeNan || std::isinf(magnitude.high)) {
        summary.mayBeNan = true;
        magnitude.high = std::min(magnitude.high, kF32.getLargest());
      }
      least.add(static_cast<float>(magnitude.low));
      most.add(static_cast<float>(magnitude.high));
    }
  summary.add(finder.summarize(least));
  summary.add(finder.summarize(most));
  return summary;
}

void reference::boundFindScale(FindScaleOp op, const Bounds &input,
                               Interval global, const Bounds &result) {
  ScaleFinder finder(op);
  Element element = getElement(op);
  auto getScale = [&](double magnitude, double divisor) {
    return element.decode(finder.getScale(static_cast<float>(magnitude),
                                          static_cast<float>(divisor)));
  };
  auto visit = [&](Point index, const Tile &block) {
    Interval magnitude = summarize(finder, input, block);
    Interval scale = mapIntervals(magnitude, global, getScale);
    // With `if_zero`, the rule is monotonic only above zero.
    if (magnitude.low == 0 && magnitude.high > 0)
      global.forEachExtreme([&](double divisor) {
        scale.add(getScale(kF32.getSmallest(), divisor));
      });
    result.set(index[kRow], index[kColumn], scale);
  };
  forEachBlock(op.getBlock(), input.getShape(), result.getShape(), visit);
}

void reference::excludeSkippedScales(FindScaleOp op, const Bounds &input,
                                     float global, const Matrix &found,
                                     const Matrix &ideal,
                                     const Bounds &result) {
  ScaleFinder finder(op);
  Element type =
      op.getRule() == ScaleRule::Mean ? kF32 : getElement(op.getInput());
  auto getScale = [&](Code magnitude) {
    return finder.getScale(type.decode(magnitude), global);
  };
  // The codes of positive floats are in the order of their values.
  auto isGiven = [&](Code scale, const Interval &magnitude) {
    Code first = type.saturate(magnitude.low);
    Code last = type.saturate(magnitude.high);
    // With `if_zero`, the rule is monotonic only above zero.
    if (getScale(first) == scale)
      return true;
    first = std::max<Code>(first, 1);
    while (first < last) {
      Code middle = first + ((last - first) / 2);
      if (getScale(middle) < scale)
        first = middle + 1;
      else
        last = middle;
    }
    return getScale(last) == scale;
  };
  auto visit = [&](Point index, const Tile &block) {
    auto [row, column] = index;
    float scale = found.getValue(row, column);
    if (!std::isnan(scale) && result.get(row, column).contains(scale) &&
        !isGiven(found.getCode(row, column), summarize(finder, input, block)))
      result.set(row, column, Interval::of(ideal.getValue(row, column)));
  };
  forEachBlock(op.getBlock(), input.getShape(), result.getShape(), visit);
}

/// Bounds `function(data, scale, zero)` for each element.
template <typename Function>
static void boundScaled(const OperandBounds &operand, const Clause &clause,
                        const Bounds &result, Function function) {
  clause.forEachRun(result.getShape(), [&](int64_t row, const Run &run) {
    Interval scale = operand.getScale(clause, row, run.first);
    for (int64_t column = run.first; column < run.end; ++column)
      result.set(row, column,
                 function(operand.data.get(row, column), scale, run.zero));
  });
}

void reference::boundQuantize(QuantizeOp op, const OperandBounds &operand,
                              const Clause &clause, const Bounds &result) {
  Quantizer quantizer(op);
  Element element = getElement(op);
  boundScaled(operand, clause, result,
              [&](const Interval &input, const Interval &scale, float zero) {
                return mapIntervals(input, scale, [&](double x, double s) {
                  Code code = quantizer.getCode(static_cast<float>(x),
                                                static_cast<float>(s), zero);
                  return element.decode(code, clause.encoding);
                });
              });
}

void reference::boundDequantize(const OperandBounds &operand,
                                const Clause &clause, Element type,
                                const Bounds &result) {
  boundScaled(operand, clause, result,
              [&](const Interval &data, const Interval &scale, float zero) {
                Interval centred =
                    mapInterval(data, [&](double code) { return code - zero; });
                return mapIntervals(centred, scale, std::multiplies())
                    .roundTo(kF32)
                    .roundTo(type);
              });
}
