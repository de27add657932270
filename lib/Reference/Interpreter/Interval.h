// The values that one element may have.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_INTERVAL_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_INTERVAL_H

#include "qgemm/Reference/Element.h"

#include <algorithm>
#include <cmath>

namespace mlir::qgemm::reference {

/// As `a < b`, but -0 comes before +0.
inline bool precedes(double a, double b) {
  return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

/// The numbers from `low` to `high`, which are none to begin with.
struct Interval {
  static Interval of(double value) {
    Interval interval;
    interval.add(value);
    return interval;
  }
  static Interval everything() { return {-HUGE_VAL, HUGE_VAL, true}; }

  void add(double value) {
    mayBeNan |= std::isnan(value);
    if (precedes(value, low))
      low = value;
    if (precedes(high, value))
      high = value;
  }

  bool hasNumbers() const { return low <= high; }
  bool isSingle() const {
    return !mayBeInfinite &&
           (hasNumbers() ? !mayBeNan && !precedes(low, high) : mayBeNan);
  }
  bool contains(double value) const {
    if (std::isnan(value))
      return mayBeNan;
    return (mayBeInfinite && std::isinf(value)) ||
           (!precedes(value, low) && !precedes(high, value));
  }
  /// The most by which a member differs from the member `value`.
  double getReach(double value) const {
    if (isSingle())
      return 0;
    if (mayBeNan || mayBeInfinite || !std::isfinite(value))
      return HUGE_VAL;
    return std::max(value - low, high - value);
  }

  /// Rounding is monotonic, so the ends of the interval stay its ends.
  Interval roundTo(const Element &type) const {
    if (!hasNumbers())
      return *this;
    return {type.nearest(low), type.nearest(high), mayBeNan, mayBeInfinite};
  }

  /// Visits the ends, the zeros and the special values. A function that is
  /// monotonic on each side of zero takes its extremes among them.
  template <typename Visit>
  void forEachExtreme(Visit visit) const {
    std::array<double, 7> extremes;
    unsigned count = 0;
    if (hasNumbers()) {
      extremes[count++] = low;
      if (precedes(low, high))
        extremes[count++] = high;
      if (std::signbit(low) && !std::signbit(high)) {
        extremes[count++] = -0.0;
        extremes[count++] = 0.0;
      }
    }
    if (mayBeNan)
      extremes[count++] = NAN;
    if (mayBeInfinite) {
      extremes[count++] = -HUGE_VAL;
      extremes[count++] = HUGE_VAL;
    }
    for (unsigned i = 0; i < count; ++i)
      visit(extremes[i]);
  }

  double low = HUGE_VAL, high = -HUGE_VAL;
  bool mayBeNan = false;
  /// Either infinity, without the numbers on the way there.
  bool mayBeInfinite = false;
};

/// The interval of a function that is monotonic on each side of zero.
template <typename Function>
Interval mapInterval(const Interval &a, Function function) {
  Interval result;
  a.forEachExtreme([&](double x) { result.add(function(x)); });
  return result;
}

/// The same for a function that is so in each of two operands.
template <typename Function>
Interval mapIntervals(const Interval &a, const Interval &b, Function function) {
  Interval result;
  a.forEachExtreme([&](double x) {
    b.forEachExtreme([&](double y) { result.add(function(x, y)); });
  });
  return result;
}

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_INTERVAL_H
