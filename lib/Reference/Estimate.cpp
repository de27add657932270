#include "Estimate.h"

#include "Product.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static constexpr Element kF32 = Element::getF32();

llvm::Expected<Estimate> Estimate::allocate(Point shape) {
  SmallVector<Matrix, 3> parts;
  while (parts.size() < 3) {
    llvm::Expected<Matrix> part = Matrix::allocate(kF32, shape);
    if (!part)
      return part.takeError();
    parts.push_back(std::move(*part));
  }
  return Estimate{parts[0], parts[1], parts[2]};
}

/// Stores one element, and adds its rounding to `type` to both of its bounds.
static void record(const Estimate &estimate, int64_t row, int64_t column,
                   Element type, double ideal, double bound, double typical) {
  double reach = std::min(std::abs(ideal) + bound, type.getLargest());
  // The ideal is itself kept in f32.
  double rounding = (type.getSpacing(reach) + kF32.getSpacing(reach)) / 2;
  if (std::isinf(type.decode(type.round(std::abs(ideal) - bound))) &&
      std::abs(ideal) > bound)
    ideal = std::copysign(HUGE_VAL, ideal);
  estimate.ideal.setCode(row, column, kF32.round(ideal));
  estimate.bound.setCode(row, column, kF32.round(bound + rounding));
  estimate.typical.setCode(row, column, kF32.round(typical + rounding));
}

namespace {
/// What a target's summation may lose.
struct Tolerance {
  /// Times the sum of the products' magnitudes, for each element.
  double worst;
  /// Times the size of the running sum, for the norm.
  double typical;
};
} // namespace

static Tolerance getTolerance(const Quantized &lhs, const Quantized &rhs,
                              Fp8Sums fp8Sums) {
  // Rounding errors add up like a random walk.
  auto length = static_cast<double>(lhs.data.getColumns());
  double inF32 = 0x1p-18 * std::sqrt(std::max(length / 2048, 1.0));
  auto isFp8 = [](const Quantized &operand) {
    const Element &element = operand.data.getElement();
    return element.bits == 8 && !element.isInteger();
  };
  if (fp8Sums == Fp8Sums::InF32 || !isFp8(lhs) || !isFp8(rhs))
    return {inF32, inF32};
  // Tensor cores cut each term to 13 fraction bits of the largest.
  return {0x1p-9 + inF32, 0x1p-10 + inF32};
}

/// The most by which a code can magnify the underflow of its scale.
static double getLargestCode(const Quantized &operand) {
  const Element &element = operand.data.getElement();
  if (element.isInteger())
    return std::ldexp(1.0, static_cast<int>(element.bits));
  return element.bits <= 8 ? element.getLargest() : 1;
}

/// Adds up what the operands' own errors can do to each sum.
static void inheritErrors(const Uncertain &lhs, const Uncertain &rhs,
                          const Matrix &total) {
  auto add = [&](const Matrix &left, const Matrix &right) {
    forEachDot({left, lhs.operand.clause}, {right, rhs.operand.clause},
               Measure::Everything, [&](int64_t m, int64_t n, const Dot &dot) {
                 total.setCode(
                     m, n, kF32.round(total.getValue(m, n) + dot.magnitude));
               });
  };
  if (lhs.bound)
    add(*lhs.bound, rhs.operand.data);
  if (rhs.bound)
    add(lhs.operand.data, *rhs.bound);
  if (lhs.bound && rhs.bound)
    add(*lhs.bound, *rhs.bound);
}

void reference::estimateMatmul(const Uncertain &lhs, const Uncertain &rhs,
                               const Uncertain &dest, Element type,
                               Fp8Sums fp8Sums, const Estimate &result) {
  Tolerance tolerance = getTolerance(lhs.operand, rhs.operand, fp8Sums);
  auto length = static_cast<double>(lhs.operand.data.getColumns());
  double underflow = length * kF32.getSmallest() * getLargestCode(lhs.operand) *
                     getLargestCode(rhs.operand);
  double root = std::sqrt(std::max(length, 1.0));

  inheritErrors(lhs, rhs, result.bound);
  auto visit = [&](int64_t m, int64_t n, const Dot &dot) {
    double start = dest.operand.data.getValue(m, n);
    double inherited = result.bound.getValue(m, n) +
                       (dest.bound ? dest.bound->getValue(m, n) : 0.0);
    double floor = underflow + (inherited * (1 + tolerance.worst));
    // Terms of random sign reach about this far even where they end near zero.
    double running = std::max(dot.peak, dot.magnitude / root);
    record(result, m, n, type, start + dot.sum,
           floor + (tolerance.worst * (std::abs(start) + dot.magnitude)),
           floor + (tolerance.typical * (std::abs(start) + running)));
  };
  forEachDot(lhs.operand, rhs.operand, Measure::Everything, visit);
}

void reference::estimateDequantize(const Estimate &data, const Clause &clause,
                                   Element type, const Estimate &result) {
  forEachElement(data.ideal.getShape(), [&](int64_t row, int64_t column) {
    double scale = clause.getRun(row, column, column + 1).scale;
    double ideal = data.ideal.getValue(row, column) * scale;
    double bound = data.bound.getValue(row, column) * std::abs(scale);
    double typical = data.typical.getValue(row, column) * std::abs(scale);
    double product = kF32.getSpacing(std::abs(ideal) + bound) / 2;
    record(result, row, column, type, ideal, bound + product,
           typical + product);
  });
}
