// The number formats, as the reference reads and writes them.

#ifndef QGEMM_REFERENCE_ELEMENT_H
#define QGEMM_REFERENCE_ELEMENT_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"

namespace mlir::qgemm::reference {

/// An element's bits, with zeros above them.
using Code = uint32_t;

/// A data type, a scale type or i1.
struct Element {
  enum class Kind : uint8_t {
    Integer,
    /// The top exponent holds infinities and NaNs.
    Ieee,
    /// The code with all bits set is NaN, with either sign.
    NanAtTop,
    /// The code of negative zero is NaN.
    NanAtNegativeZero,
    /// Every code is a number.
    Finite,
    /// Unsigned powers of two, and then NaN.
    PowerOfTwo,
    /// False is 0 and true is 1.
    Boolean,
  };

  /// Nothing if `type` is none of those.
  static std::optional<Element> get(Type type);
  static constexpr Element getF32() { return {Kind::Ieee, 32, 23, 127}; }
  /// Of indices and of the bounds of groups. Only getCode() reads all exactly.
  static constexpr Element getI32() { return {Kind::Integer, 32}; }

  bool isInteger() const { return kind == Kind::Integer; }
  /// The bytes that one element takes when it is not packed.
  unsigned getBytes() const { return (bits + 7) / 8; }
  /// The largest finite value of a float.
  double getLargest() const;
  /// The smallest positive value of a float.
  double getSmallest() const;
  /// The gap between neighbouring floats around `magnitude`.
  double getSpacing(double magnitude) const;

  /// The exact value. Only integers look at `encoding`.
  float decode(Code code, Encoding encoding = Encoding::Signed) const;
  /// The nearest float, ties to even, of a type that has infinities. For i1,
  /// whether `value` is not zero.
  Code round(double value) const;
  /// The value of that code.
  double nearest(double value) const {
    return bits == 32 ? static_cast<float>(value) : decode(round(value));
  }
  /// The nearest finite float.
  Code saturate(double value, Rounding ties = Rounding::NearestEven) const;
  /// The integer nearest to `value`, plus `zero`, kept within range.
  Code saturateInteger(double value, int64_t zero, Encoding encoding,
                       Rounding ties = Rounding::NearestEven) const;

  Kind kind;
  unsigned bits;
  unsigned fractionBits = 0;
  int bias = 0;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_REFERENCE_ELEMENT_H
