// Matrices that targets may compute differently, and what they may hold.

#ifndef QGEMM_LIB_REFERENCE_CHECKER_ESTIMATE_H
#define QGEMM_LIB_REFERENCE_CHECKER_ESTIMATE_H

#include "../Interpreter/Clause.h"
#include "../Interpreter/Expression.h"
#include "../Interpreter/Interval.h"
#include "qgemm/Reference/Checker.h"

namespace mlir::qgemm::reference {

/// An Interval for each element. Copies share their elements.
class Bounds {
public:
  static llvm::Expected<Bounds> allocate(Point shape, int64_t layers = 1);
  /// Each element is the matrix's own value.
  static Bounds exactly(const Matrix &matrix, Encoding encoding);

  Point getShape() const { return parts.front().getShape(); }
  bool isExact() const { return parts.size() == 1; }
  Interval get(int64_t row, int64_t column) const;
  /// The interval's ends must be values of f32.
  void set(int64_t row, int64_t column, const Interval &interval) const;

  Bounds getLayer(int64_t number) const;
  Bounds through(const Window &window, Point shape) const;
  /// Into one layer of allocated bounds.
  void copyFrom(const Bounds &source) const;
  /// Into allocated bounds, from allocated bounds.
  void unpackFrom(const Layout &layout, const Bounds &storage) const;

private:
  /// The values alone, or the low ends, the high ends and the special values.
  SmallVector<Matrix, 3> parts;
  Encoding encoding = Encoding::Signed;
};

enum Confidence : uint8_t {
  /// Every right element is within these bounds.
  kSure,
  /// Narrower, for sums whose errors partly cancel. Only their norm is a limit.
  kLikely,
};

struct Estimate {
  /// For each Confidence. Both hold the reference's own value.
  std::array<Bounds, 2> bounds;
  /// How integer codes were read to give the bounds.
  Encoding encoding = Encoding::Signed;
};

/// The bounds of an operand's data and of each level of its scales.
struct OperandBounds {
  bool isExact() const;
  /// The product of the scales.
  Interval getScale(const Clause &clause, int64_t row, int64_t column) const;

  Bounds data;
  SmallVector<Bounds, 2> scales;
};

/// The reference's own values, and their bounds at each Confidence.
struct Uncertain {
  Quantized ideal;
  std::array<OperandBounds, 2> bounds;
  /// What a target multiplies, if a dequantize folds into the product.
  std::optional<Element> folded;
};

/// Also computes the reference's own result, as `ideal`. Decoding may change a
/// weight by `decodingError` of itself.
llvm::Error estimateMatmul(const Uncertain &lhs, const Uncertain &rhs,
                           const Uncertain &dest, Fp8Sums fp8Sums,
                           double decodingError, const Matrix &ideal,
                           const Estimate &result);

// The other ops treat each Confidence alike.

void boundElementwise(const Expression &expression, ArrayRef<Bounds> inputs,
                      const Bounds &result);
void boundFindScale(FindScaleOp op, const Bounds &input, Interval global,
                    const Bounds &result);
/// `operand.data` is the op's input.
void boundQuantize(QuantizeOp op, const OperandBounds &operand,
                   const Clause &clause, const Bounds &result);
void boundDequantize(const OperandBounds &operand, const Clause &clause,
                     Element type, const Bounds &result);

/// A rule skips values, such as those between two powers of two. Narrows
/// `result` to `ideal` wherever `found` is a scale that no input gives.
void excludeSkippedScales(FindScaleOp op, const Bounds &input, float global,
                          const Matrix &found, const Matrix &ideal,
                          const Bounds &result);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_CHECKER_ESTIMATE_H
