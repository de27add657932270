// What a product may be: its own rounding, and what its operands pass on.

#include "../Interpreter/Product.h"
#include "Estimate.h"

#include <atomic>
#include <vector>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static constexpr Element kF32 = Element::getF32();

namespace {
/// Totals over one row of an operand.
struct RowTotals {
  double values = 0, magnitudes = 0, likelyErrors = 0;
  /// Whether some element's error has no limit.
  bool isUnbounded = false;
};

/// How far an operand's values may be from the reference's own.
struct Errors {
  /// For each Confidence. An exact operand has none.
  SmallVector<Quantized, 2> limits;
  std::vector<RowTotals> rows;
};

/// What the operands' errors can do to each sum.
class Inheritance {
public:
  llvm::Error measure(const Uncertain &lhs, const Uncertain &rhs);

  double getSure(int64_t m, int64_t n) const {
    return totals.empty() ? 0 : totals[kSure].getValue(m, n);
  }
  double getLikely(int64_t m, int64_t n, double sum) const;
  bool isUnbounded(int64_t m, int64_t n) const {
    return !totals.empty() &&
           (left.rows[m].isUnbounded || right.rows[n].isUnbounded);
  }

private:
  void add(Confidence confidence, const Quantized &lhs, const Quantized &rhs);

  Errors left, right;
  double length = 0;
  SmallVector<Matrix, 2> totals;
};

/// What a target's summation may lose.
struct Tolerance {
  /// Times the sum of the products' magnitudes, for each element.
  double worst;
  /// Times the size of the running sum, for the norm.
  double typical;
};
} // namespace

static Code roundUp(double error) {
  Code code = kF32.round(error);
  return kF32.decode(code) < error ? code + 1 : code;
}

static void measureRow(const Uncertain &operand, int64_t row, Errors &errors) {
  const auto &[data, clause] = operand.ideal;
  RowTotals &totals = errors.rows[row];
  clause.forEachRun(row, 0, data.getColumns(), [&](const Run &run) {
    std::array<Interval, 2> scales;
    for (auto [scale, bounds] : llvm::zip_equal(scales, operand.bounds))
      scale = bounds.getScale(clause, row, run.first);
    auto centre = [&](double code) { return code - run.zero; };
    for (int64_t k = run.first; k < run.end; ++k) {
      double value =
          centre(clause.getNumber(data, row, k)) * run.scale + run.minimum;
      totals.values += value;
      totals.magnitudes += std::abs(value);
      for (auto [confidence, limit] : llvm::enumerate(errors.limits)) {
        Interval codes = operand.bounds[confidence].data.get(row, k);
        double error = mapIntervals(mapInterval(codes, centre),
                                    scales[confidence], std::multiplies())
                           .getReach(value);
        limit.data.setCode(row, k, roundUp(error));
        totals.isUnbounded |= std::isinf(limit.data.getValue(row, k));
        totals.likelyErrors += confidence == kLikely ? error : 0;
      }
    }
  });
}

static llvm::Expected<Errors> measureErrors(const Uncertain &operand) {
  auto [rows, length] = operand.ideal.data.getShape();
  Errors errors;
  while (!operand.bounds[kSure].isExact() && errors.limits.size() < 2) {
    llvm::Expected<Matrix> limit = Matrix::allocate(kF32, {rows, length});
    if (!limit)
      return limit.takeError();
    errors.limits.push_back({std::move(*limit)});
  }
  errors.rows.resize(rows);
  forEachTile(
      {rows, 1}, {1, 1}, 20 * static_cast<double>(length),
      [&](const Tile &tile) { measureRow(operand, tile.first[kRow], errors); });
  return errors;
}

void Inheritance::add(Confidence confidence, const Quantized &lhs,
                      const Quantized &rhs) {
  // Errors that know nothing of the other side's signs add like a random walk.
  Measure measure =
      confidence == kSure ? Measure::Magnitudes : Measure::Squares;
  const Matrix &total = totals[confidence];
  forEachDot(lhs, rhs, measure, [&](int64_t m, int64_t n, const Dot &dot) {
    double error = confidence == kSure ? dot.sum : std::sqrt(dot.sum);
    total.setCode(m, n, roundUp(total.getValue(m, n) + error));
  });
}

llvm::Error Inheritance::measure(const Uncertain &lhs, const Uncertain &rhs) {
  Point shape = {lhs.ideal.data.getRows(), rhs.ideal.data.getRows()};
  length = static_cast<double>(lhs.ideal.data.getColumns());
  if (shape[kRow] == 0 || shape[kColumn] == 0 || length == 0 ||
      (lhs.bounds[kSure].isExact() && rhs.bounds[kSure].isExact()))
    return llvm::Error::success();
  if (llvm::Error error = measureErrors(lhs).moveInto(left))
    return error;
  if (llvm::Error error = measureErrors(rhs).moveInto(right))
    return error;
  for (Confidence confidence : {kSure, kLikely}) {
    llvm::Expected<Matrix> total = Matrix::allocate(kF32, shape);
    if (!total)
      return total.takeError();
    totals.push_back(std::move(*total));
    if (!left.limits.empty())
      add(confidence, left.limits[confidence], rhs.ideal);
    if (!right.limits.empty())
      add(confidence, lhs.ideal, right.limits[confidence]);
    if (!left.limits.empty() && !right.limits.empty())
      add(confidence, left.limits[confidence], right.limits[confidence]);
  }
  return llvm::Error::success();
}

double Inheritance::getLikely(int64_t m, int64_t n, double sum) const {
  if (totals.empty())
    return 0;
  // A bias does not cancel. It may stretch a whole row, or shift it.
  auto getBias = [&](const RowTotals &row, const RowTotals &other) {
    double stretch = row.magnitudes == 0 ? 0 : std::abs(sum) / row.magnitudes;
    return row.likelyErrors *
           std::max(stretch, std::abs(other.values) / length);
  };
  double bias = getBias(left.rows[m], right.rows[n]) +
                getBias(right.rows[n], left.rows[m]);
  return std::hypot(totals[kLikely].getValue(m, n), bias);
}

static Tolerance getTolerance(const Uncertain &lhs, const Uncertain &rhs,
                              Fp8Sums fp8Sums) {
  // Rounding errors add up like a random walk.
  auto length = static_cast<double>(lhs.ideal.data.getColumns());
  double inF32 = 0x1p-18 * std::sqrt(std::max(length / 2048, 1.0));
  if (fp8Sums == Fp8Sums::InF32)
    return {inF32, inF32};
  auto getElement = [](const Uncertain &side) {
    return side.folded.value_or(side.ideal.data.getElement());
  };
  auto isFp8 = [&](const Uncertain &side) {
    return getElement(side).bits == 8 && !getElement(side).isInteger();
  };
  auto fitsFp8 = [&](const Uncertain &side) {
    return isFp8(side) || getElement(side).bits < 8;
  };
  // A 16-bit instruction cuts its sum toward zero, so those errors add up.
  if (!fitsFp8(lhs) || !fitsFp8(rhs) || !(isFp8(lhs) || isFp8(rhs)))
    return {length * 0x1p-25 + inF32, length * 0x1p-27 + inF32};
  // FP8 tensor cores cut each term to 13 fraction bits of the largest.
  return {0x1p-9 + inF32, 0x1p-10 + inF32};
}

/// The most by which a code can magnify the underflow of its scale.
static double getLargestCode(const Quantized &operand) {
  const Element &element = operand.data.getElement();
  const Clause &clause = operand.clause;
  double largest = 1;
  for (float entry : clause.table)
    largest = std::max<double>(largest, std::abs(entry));
  if (element.isInteger())
    return std::ldexp(largest, static_cast<int>(element.bits) +
                                   (clause.highBits ? 2 : 0));
  return element.bits <= 8 ? element.getLargest() : 1;
}

static bool hasInfiniteScale(const Quantized &operand) {
  std::atomic<bool> found = false;
  operand.clause.forEachRun(
      operand.data.getShape(), [&](int64_t, const Run &run) {
        if (std::isinf(run.scale) || std::isinf(run.minimum))
          found = true;
      });
  return found;
}

llvm::Error reference::estimateMatmul(const Uncertain &lhs,
                                      const Uncertain &rhs,
                                      const Uncertain &dest, Fp8Sums fp8Sums,
                                      double decodingError, const Matrix &ideal,
                                      const Estimate &result) {
  Inheritance inheritance;
  if (llvm::Error error = inheritance.measure(lhs, rhs))
    return error;
  Tolerance tolerance = getTolerance(lhs, rhs, fp8Sums);
  tolerance.worst += decodingError;
  tolerance.typical += decodingError;
  auto length = static_cast<double>(lhs.ideal.data.getColumns());
  double underflow = length * kF32.getSmallest() * getLargestCode(lhs.ideal) *
                     getLargestCode(rhs.ideal);
  double root = std::sqrt(std::max(length, 1.0));
  // Such a scale gives NaN or infinity, by where the target applies it.
  bool nanMayBeInfinite =
      hasInfiniteScale(lhs.ideal) || hasInfiniteScale(rhs.ideal);

  auto getIntervals = [&](int64_t m, int64_t n,
                          const Dot &dot) -> std::array<Interval, 2> {
    double start = dest.ideal.data.getValue(m, n), value = start + dot.sum;
    auto getStartError = [&](Confidence confidence) {
      return dest.bounds[confidence].data.get(m, n).getReach(start);
    };
    double inherited = inheritance.getSure(m, n) + getStartError(kSure);
    if (inheritance.isUnbounded(m, n) || std::isinf(getStartError(kSure)) ||
        (!std::isnan(value) && !std::isfinite(inherited)))
      return {Interval::everything(), Interval::everything()};
    if (!std::isfinite(value)) {
      Interval interval = Interval::of(value);
      interval.mayBeInfinite =
          interval.mayBeNan && (nanMayBeInfinite || !std::isfinite(inherited));
      return {interval, interval};
    }
    double sure =
        underflow + inherited +
        tolerance.worst * (std::abs(start) + dot.magnitude + inherited);
    // Terms of random sign reach about this far even where they end near zero.
    double running = std::max(dot.peak, dot.magnitude / root);
    double likely = underflow + getStartError(kLikely) +
                    inheritance.getLikely(m, n, dot.sum) +
                    (tolerance.typical * (std::abs(start) + running));
    auto around = [&](double error) {
      // A sum of nothing may be a zero of either sign.
      return Interval{-(error - value), value + error}.roundTo(
          ideal.getElement());
    };
    return {around(sure), around(std::fmin(likely, sure))};
  };
  forEachDot(lhs.ideal, rhs.ideal, Measure::Everything,
             [&](int64_t m, int64_t n, const Dot &dot) {
               double value = dest.ideal.data.getValue(m, n) + dot.sum;
               ideal.setCode(m, n, ideal.getElement().round(value));
               std::array<Interval, 2> intervals = getIntervals(m, n, dot);
               for (Confidence confidence : {kSure, kLikely})
                 result.bounds[confidence].set(m, n, intervals[confidence]);
             });
  return llvm::Error::success();
}
