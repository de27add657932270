// qgemm.quantize and qgemm.dequantize.

#include "Graph.h"
#include "Ops.h"
#include "Rules.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

Quantizer::Quantizer(QuantizeOp op)
    : element(getElement(op)), encoding(op.getQuantized().encoding),
      ties(op.getRounding()) {
  if (std::optional<APFloat> reciprocal = op.getReciprocal())
    numerator = reciprocal->convertToFloat();
}

Code Quantizer::getCode(float value, float scale, float zero) const {
  if (std::isnan(scale))
    return 0;
  float scaled = numerator ? value * (*numerator / scale) : value / scale;
  if (!element.isInteger())
    return element.saturate(scaled, ties);
  return element.saturateInteger(scaled, static_cast<int64_t>(zero), encoding,
                                 ties);
}

void reference::quantize(QuantizeOp op, const Matrix &input,
                         const Clause &clause, const Matrix &result) {
  Quantizer quantizer(op);
  clause.forEachRun(result.getShape(), [&](int64_t row, const Run &run) {
    for (int64_t column = run.first; column < run.end; ++column)
      result.setCode(
          row, column,
          quantizer.getCode(input.getValue(row, column), run.scale, run.zero));
  });
}

void reference::dequantize(const Quantized &input, const Matrix &result) {
  const Clause &clause = input.clause;
  clause.forEachRun(result.getShape(), [&](int64_t row, const Run &run) {
    for (int64_t column = run.first; column < run.end; ++column) {
      float code = clause.getNumber(input.data, row, column);
      float value = (code - run.zero) * run.scale + run.minimum;
      result.setCode(row, column, result.getElement().round(value));
    }
  });
}
