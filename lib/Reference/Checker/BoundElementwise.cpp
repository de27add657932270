// Interval arithmetic over the steps of an Expression.

#include "Estimate.h"

#include <vector>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

using Kind = Step::Kind;

static Interval compare(uint8_t predicate, Interval a, Interval b) {
  auto closeGaps = [](const Interval &interval) {
    return mapInterval(interval, std::identity());
  };
  a = closeGaps(a);
  b = closeGaps(b);
  Interval result;
  auto allow = [&](Relation relation, bool isPossible) {
    if (isPossible)
      result.add(predicate & relation ? 1 : 0);
  };
  allow(kUnordered, a.mayBeNan || b.mayBeNan);
  if (a.hasNumbers() && b.hasNumbers()) {
    allow(kLess, a.low < b.high);
    allow(kEqual, a.low <= b.high && b.low <= a.high);
    allow(kGreater, a.high > b.low);
  }
  return result;
}

static Interval select(const Interval &condition, const Interval &ifTrue,
                       const Interval &ifFalse) {
  if (condition.isSingle())
    return condition.low != 0 ? ifTrue : ifFalse;
  Interval either = ifTrue;
  ifFalse.forEachExtreme([&](double value) { either.add(value); });
  return either;
}

/// A quotient may be zero if its divisor is huge.
static void allowFlushing(const Interval &dividend, const Interval &divisor,
                          Interval &quotient) {
  if (!dividend.hasNumbers() || !divisor.hasNumbers() ||
      std::max(-divisor.low, divisor.high) < 0x1p126)
    return;
  quotient.add(-0.0);
  quotient.add(0.0);
}

/// A sine or a cosine moves no faster than its angle, which a target may have
/// reduced with an error.
static Interval applyToAngle(const Step &step, const Interval &angle) {
  Interval result;
  if (std::isfinite(angle.high - angle.low)) {
    double middle = step.apply((angle.low + angle.high) / 2, 0, 0);
    double reach = ((angle.high - angle.low) / 2) +
                   (0x1p-50 * std::max(-angle.low, angle.high));
    result = {std::max(middle - reach, -1.0), std::min(middle + reach, 1.0)};
  } else if (angle.low < angle.high) {
    result = {-1, 1};
  }
  angle.forEachExtreme([&](double x) { result.mayBeNan |= !std::isfinite(x); });
  return result;
}

static Interval applyExactly(const Step &step, ArrayRef<Interval> earlier) {
  auto operand = [&](unsigned index) -> const Interval & {
    return earlier[step.operands[index]];
  };
  if (step.kind == Kind::Constant)
    return Interval::of(step.constant);
  if (step.kind == Kind::Compare)
    return compare(step.predicate, operand(0), operand(1));
  if (step.kind == Kind::Select)
    return select(operand(0), operand(1), operand(2));
  if (step.kind == Kind::Sin || step.kind == Kind::Cos)
    return applyToAngle(step, operand(0));
  // A square is never negative, as a product of two intervals could be.
  if (step.operands.size() == 1 ||
      (step.kind == Kind::Multiply && step.operands[0] == step.operands[1]))
    return mapInterval(operand(0),
                       [&](double a) { return step.apply(a, a, 0); });
  return mapIntervals(operand(0), operand(1),
                      [&](double a, double b) { return step.apply(a, b, 0); });
}

static Interval boundStep(const Step &step, ArrayRef<Interval> earlier) {
  Interval interval = applyExactly(step, earlier);
  // Adding an allowance of zero would lose the sign of a zero.
  if (double allowance = step.getAllowance(interval.low); allowance != 0)
    interval.low -= allowance;
  if (double allowance = step.getAllowance(interval.high); allowance != 0)
    interval.high += allowance;
  if (step.kind == Kind::ApproximateDivide)
    allowFlushing(earlier[step.operands[0]], earlier[step.operands[1]],
                  interval);
  return interval.roundTo(step.type);
}

void reference::boundElementwise(const Expression &expression,
                                 ArrayRef<Bounds> inputs,
                                 const Bounds &result) {
  ArrayRef<Step> steps = expression.steps;
  auto visit = [&](const Tile &tile) {
    std::vector<Interval> intervals(steps.size());
    for (int64_t r = tile.first[kRow]; r < tile.end[kRow]; ++r)
      for (int64_t c = tile.first[kColumn]; c < tile.end[kColumn]; ++c) {
        for (auto [step, interval] : llvm::zip_equal(steps, intervals))
          interval = step.kind == Kind::Input ? inputs[step.input].get(r, c)
                                              : boundStep(step, intervals);
        result.set(r, c, intervals[expression.resultStep]);
      }
  };
  forEachTile(result.getShape(), {4, 1024},
              20 * static_cast<double>(steps.size()), visit);
}
