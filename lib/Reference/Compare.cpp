#include "Compare.h"

#include <algorithm>
#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

/// Counts the wrong elements, and keeps the first one with the highest score.
template <typename Judge>
static Comparison scan(const Matrix &found, Judge judge) {
  Comparison comparison;
  double highest = -1;
  for (int64_t row = 0; row < found.getRows() && !found.isEmpty(); ++row)
    for (int64_t column = 0; column < found.getColumns(); ++column) {
      Comparison::Sample sample{{row, column}, found.getValue(row, column)};
      double score = judge(sample);
      comparison.wrongElements += score > 1 ? 1 : 0;
      if (score > highest) {
        highest = score;
        comparison.worst = sample;
      }
    }
  return comparison;
}

Comparison reference::compareBits(const Matrix &found, const Matrix &wanted,
                                  Nans nans) {
  return scan(found, [&](Comparison::Sample &sample) {
    auto [row, column] = sample.position;
    sample.wanted = wanted.getValue(row, column);
    if (found.getCode(row, column) == wanted.getCode(row, column) ||
        (nans == Nans::AllEqual && std::isnan(sample.found) &&
         std::isnan(sample.wanted)))
      return 0.0;
    double difference = std::abs(sample.found - sample.wanted);
    return std::isnan(difference) ? HUGE_VAL : 2 + difference;
  });
}

/// An infinity counts as `overflow`, where the type's next value would be.
static double getError(double found, double ideal, double overflow) {
  // An infinite scale gives NaN or infinity, by where the target applies it.
  if (std::isnan(ideal))
    return std::isfinite(found) ? HUGE_VAL : 0;
  if (std::isinf(ideal))
    return found == ideal ? 0 : HUGE_VAL;
  if (std::isnan(found))
    return HUGE_VAL;
  return std::abs(std::clamp(found, -overflow, overflow) -
                  std::clamp(ideal, -overflow, overflow));
}

Comparison reference::compareWithin(const Matrix &found,
                                    const Estimate &wanted) {
  const Element &type = found.getElement();
  double overflow = type.getLargest() + type.getSpacing(type.getLargest());
  double errors = 0, typicals = 0, ideals = 0, largestBound = 0;
  Comparison comparison = scan(found, [&](Comparison::Sample &sample) {
    auto [row, column] = sample.position;
    sample.wanted = wanted.ideal.getValue(row, column);
    double error = getError(sample.found, sample.wanted, overflow);
    double bound = 0;
    if (std::isfinite(sample.wanted)) {
      double typical = wanted.typical.getValue(row, column);
      bound = wanted.bound.getValue(row, column);
      errors += error * error;
      typicals += typical * typical;
      ideals += sample.wanted * sample.wanted;
      largestBound = std::max(largestBound, bound);
    }
    sample.deviation = {error, bound};
    if (error == 0 || std::isinf(error))
      return error;
    return error / bound;
  });
  comparison.isExact = false;
  // A few elements need not be typical, so one may be as bad as is allowed.
  double norm = ideals == 0 ? 1 : std::sqrt(ideals);
  comparison.frobenius = {std::sqrt(errors) / norm,
                          (std::sqrt(typicals) + largestBound) / norm};
  return comparison;
}
