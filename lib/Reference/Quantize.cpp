// qgemm.quantize and qgemm.dequantize.

#include "Ops.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

/// Calls `visit(row, run)` on runs that cover `shape`, on several threads.
static void forEachRun(const Clause &clause, Point shape,
                       function_ref<void(int64_t, const Run &)> visit) {
  forEachTile(shape, {16, 4096}, 10, [&](const Tile &tile) {
    for (int64_t row = tile.first[kRow]; row < tile.end[kRow]; ++row)
      clause.forEachRun(row, tile.first[kColumn], tile.end[kColumn],
                        [&](const Run &run) { visit(row, run); });
  });
}

void reference::quantize(QuantizeOp op, const Matrix &input,
                         const Clause &clause, const Matrix &result) {
  const Element &element = result.getElement();
  Rounding ties = op.getRounding();
  std::optional<float> numerator;
  if (std::optional<APFloat> reciprocal = op.getReciprocal())
    numerator = reciprocal->convertToFloat();

  forEachRun(clause, result.getShape(), [&](int64_t row, const Run &run) {
    if (std::isnan(run.scale))
      return;
    auto zero = static_cast<int64_t>(run.zero);
    for (int64_t column = run.first; column < run.end; ++column) {
      float value = input.getValue(row, column);
      float scaled =
          numerator ? value * (*numerator / run.scale) : value / run.scale;
      result.setCode(
          row, column,
          element.isInteger()
              ? element.saturateInteger(scaled, zero, clause.encoding, ties)
              : element.saturate(scaled, ties));
    }
  });
}

void reference::dequantize(const Quantized &input, const Matrix &result) {
  const Clause &clause = input.clause;
  forEachRun(clause, result.getShape(), [&](int64_t row, const Run &run) {
    for (int64_t column = run.first; column < run.end; ++column) {
      float code = input.data.getValue(row, column, clause.encoding);
      float value = (code - run.zero) * run.scale;
      result.setCode(row, column, result.getElement().round(value));
    }
  });
}
