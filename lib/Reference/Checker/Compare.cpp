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
  comparison.elements = found.getRows() * found.getColumns();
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

static Comparison compareLayer(const Matrix &found, const Matrix &wanted,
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

void reference::merge(Comparison &whole, const Comparison &part) {
  auto getShare = [](Deviation deviation) {
    return deviation.error == 0 ? 0 : deviation.error / deviation.bound;
  };
  auto getRank = [&](const Comparison &each) {
    return std::pair(each.wrongElements > 0,
                     each.worst ? getShare(each.worst->deviation) : -1);
  };
  if (getRank(part) > getRank(whole))
    whole.worst = part.worst;
  if (whole.isExact || getShare(part.frobenius) > getShare(whole.frobenius))
    whole.frobenius = part.frobenius;
  whole.isExact &= part.isExact;
  whole.elements += part.elements;
  whole.wrongElements += part.wrongElements;
  whole.unboundedElements += part.unboundedElements;
}

Comparison reference::compareBits(const Matrix &found, const Matrix &wanted,
                                  Nans nans) {
  Comparison whole;
  for (int64_t layer : llvm::seq(found.getLayers())) {
    Comparison part =
        compareLayer(found.getLayer(layer), wanted.getLayer(layer), nans);
    if (part.worst)
      part.worst->layer = layer;
    merge(whole, part);
  }
  return whole;
}

static double getDistance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b)))
    return 0;
  return std::isunordered(a, b) ? HUGE_VAL : std::abs(a - b);
}

/// The bound is the interval's end on the side that `found` is on.
static Deviation getDeviation(double found, double ideal,
                              const Interval &interval) {
  double error = getDistance(found, ideal);
  if (!std::isfinite(ideal) || std::isnan(found))
    return {error, interval.contains(found) ? error : 0};
  double below = getDistance(ideal, interval.low);
  double above = getDistance(interval.high, ideal);
  if (error == 0)
    return {0, std::max(below, above)};
  return {error, found < ideal ? below : above};
}

/// Several codes stand for NaN, and two for a ternary -1.
static bool isWrongSynonym(const Element &type, Code found, Code ideal,
                           const Interval &interval) {
  if (interval.isSingle())
    return found != ideal;
  return std::isnan(type.decode(found)) && found != type.saturate(NAN);
}

Comparison reference::compareWithin(const Matrix &found, const Matrix &ideal,
                                    const Estimate &wanted, Nans nans) {
  double errors = 0, typicals = 0, ideals = 0, largestBound = 0,
         largestError = 0;
  int64_t unbounded = 0;
  Comparison comparison = scan(found, [&](Comparison::Sample &sample) {
    auto [row, column] = sample.position;
    sample.found = found.getValue(row, column, wanted.encoding);
    sample.wanted = ideal.getValue(row, column, wanted.encoding);
    Interval interval = wanted.bounds[kSure].get(row, column);
    sample.deviation = getDeviation(sample.found, sample.wanted, interval);
    auto [error, bound] = sample.deviation;
    unbounded += interval.low == -HUGE_VAL && interval.high == HUGE_VAL ? 1 : 0;

    double reach = interval.getReach(sample.wanted);
    if (std::isfinite(sample.wanted) && std::isfinite(reach)) {
      double typical = std::min(
          wanted.bounds[kLikely].get(row, column).getReach(sample.wanted),
          reach);
      errors += error * error;
      typicals += typical * typical;
      ideals += sample.wanted * sample.wanted;
      largestBound = std::max(largestBound, reach);
      largestError = std::max(largestError, error);
    }
    if (!interval.contains(sample.found) ||
        (nans == Nans::ByBits &&
         isWrongSynonym(found.getElement(), found.getCode(row, column),
                        ideal.getCode(row, column), interval)))
      return 2 + (error == 0 || std::isinf(bound) ? error : error / bound);
    return error == 0 || std::isinf(bound) ? 0 : std::fmin(error / bound, 1);
  });
  comparison.isExact = false;
  comparison.unboundedElements = unbounded;
  // A few elements need not be typical, so one may be as bad as is allowed.
  // That allowance is for outliers, and must not hide an error that all share.
  double outliers = std::min(largestBound, 4 * largestError);
  double norm = ideals == 0 ? 1 : std::sqrt(ideals);
  comparison.frobenius = {std::sqrt(errors) / norm,
                          (std::sqrt(typicals) + outliers) / norm};
  return comparison;
}
