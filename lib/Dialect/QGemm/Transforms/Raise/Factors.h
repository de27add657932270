// The one analysis behind qgemm-raise. It follows a value back through moves
// and casts, and writes it as a product such as (q - zero) * scale.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_FACTORS_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_FACTORS_H

#include "Access.h"

namespace mlir::qgemm::raising {

/// The tensors and scalars that hold the same numbers, from the latest to the
/// earliest.
struct Trail {
  /// The earliest form whose elements suit `accepts`.
  const Form *findEarliest(function_ref<bool(Type)> accepts) const;

  SmallVector<Form, 0> forms;
  /// Set if the numbers are one constant.
  std::optional<double> constant;
  /// Where the walk stopped, which may be in the body of a linalg op.
  Form end;
};

/// `values - zero`, or the reciprocal of `values`.
struct Factor {
  Trail values;
  std::optional<Trail> zero;
  bool divides = false;
};

using Factors = SmallVector<Factor, 0>;

/// A data type of at most 8 bits.
bool isNarrow(Type element);
/// f32, bf16 or f16.
bool isWide(Type element);

/// Follows moves, casts and the unpacking of bits, but not past `root`. Without
/// `dropsRoundings` it keeps the values.
Trail follow(const Place &place, bool dropsRoundings,
             Encoding encoding = Encoding::Signed, Value root = nullptr);

/// Splits the products that lead to narrow data or to `root`.
Factors factorize(const Place &place, Value root = nullptr);

/// The op that kept factorize() from reaching narrow data, if one did.
Operation *findObstacle(const Factors &factors);

/// The op that defines `value`, or the linalg op whose body is given it.
Operation *getSource(Value value);

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_FACTORS_H
