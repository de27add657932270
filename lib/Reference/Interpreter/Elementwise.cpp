// The arith and math ops of an epilogue.

#include "Interval.h"
#include "Ops.h"

#include <vector>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static Relation relate(double a, double b) {
  if (std::isunordered(a, b))
    return kUnordered;
  if (a == b)
    return kEqual;
  return a < b ? kLess : kGreater;
}

// f64 has over twice the bits of f32, so rounding a sum, product, quotient or
// root twice is the same as rounding it once.
double Step::apply(double a, double b, double c) const {
  switch (kind) {
  case Kind::Constant:
    return constant;
  case Kind::Input:
  case Kind::Convert:
    return a;
  case Kind::Add:
    return a + b;
  case Kind::Subtract:
    return a - b;
  case Kind::Multiply:
    return a * b;
  case Kind::Divide:
  case Kind::ApproximateDivide:
    return a / b;
  case Kind::Negate:
    return -a;
  case Kind::Maximum:
    return std::isnan(b) || precedes(a, b) ? b : a;
  case Kind::Minimum:
    return std::isnan(b) || precedes(b, a) ? b : a;
  case Kind::MaximumNumber:
    return std::isnan(a) || precedes(a, b) ? b : a;
  case Kind::MinimumNumber:
    return std::isnan(a) || precedes(b, a) ? b : a;
  case Kind::Compare:
    return predicate & relate(a, b) ? 1 : 0;
  case Kind::Select:
    return a != 0 ? b : c;
  case Kind::Xor:
    return a != b ? 1 : 0;
  case Kind::Abs:
    return std::abs(a);
  case Kind::Sqrt:
    return std::sqrt(a);
  case Kind::Rsqrt:
    return 1 / std::sqrt(a);
  case Kind::Exp:
    return std::exp(a);
  case Kind::Log:
    return std::log(a);
  case Kind::Tanh:
    return std::tanh(a);
  case Kind::Erf:
    return std::erf(a);
  case Kind::Sin:
    return std::sin(a);
  case Kind::Cos:
    return std::cos(a);
  }
  llvm_unreachable("unknown kind of step");
}

double Step::getAllowance(double result) const {
  if (!std::isfinite(result))
    return 0;
  switch (kind) {
  case Kind::ApproximateDivide:
    return 0x1p-21 * std::abs(result);
  case Kind::Rsqrt:
  case Kind::Exp:
    return (0x1p-16 * std::abs(result)) + 0x1p-126;
  case Kind::Log:
  case Kind::Tanh:
  case Kind::Erf:
    return 0x1p-19 * std::max(std::abs(result), 1.0);
  case Kind::Sin:
  case Kind::Cos:
    return 0x1p-20;
  default:
    return 0;
  }
}

bool Expression::isExact() const {
  return llvm::all_of(
      steps, [](const Step &step) { return step.getAllowance(1) == 0; });
}

void reference::elementwise(const Expression &expression,
                            ArrayRef<Matrix> inputs, const Matrix &result) {
  // One step at a time over a strip, so that its branches are predictable.
  constexpr int64_t kStrip = 256;
  using Strip = std::array<double, kStrip>;
  ArrayRef<Step> steps = expression.steps;
  auto visit = [&](const Tile &tile) {
    std::vector<Strip> strips(steps.size());
    int64_t first = tile.first[kColumn], count = tile.end[kColumn] - first;
    for (int64_t row = tile.first[kRow]; row < tile.end[kRow]; ++row) {
      for (auto [step, strip] : llvm::zip_equal(steps, strips)) {
        if (step.kind == Step::Kind::Input) {
          for (int64_t i = 0; i < count; ++i)
            strip[i] = inputs[step.input].getValue(row, first + i);
          continue;
        }
        auto operand = [&](unsigned index) -> const Strip & {
          return strips[index < step.operands.size() ? step.operands[index]
                                                     : 0];
        };
        const Strip &a = operand(0), &b = operand(1), &c = operand(2);
        for (int64_t i = 0; i < count; ++i)
          strip[i] = step.type.nearest(step.apply(a[i], b[i], c[i]));
      }
      const Strip &values = strips[expression.resultStep];
      for (int64_t i = 0; i < count; ++i)
        result.setCode(row, first + i, result.getElement().round(values[i]));
    }
  };
  forEachTile(result.getShape(), {32, kStrip},
              5 * static_cast<double>(steps.size()), visit);
}
