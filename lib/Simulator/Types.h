// PTX's types, and the values of their bits.

#ifndef QGEMM_LIB_SIMULATOR_TYPES_H
#define QGEMM_LIB_SIMULATOR_TYPES_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MathExtras.h"

#include <optional>

namespace mlir::qgemm::simulator {

/// In the order of `.rn`, `.rz`, `.rm` and `.rp`.
enum class Rounding : uint8_t { NearestEven, TowardZero, Down, Up };

struct Type {
  enum class Kind : uint8_t {
    /// Also `.pred` and the untyped bits.
    Unsigned,
    Signed,
    /// A float with infinities and NaNs.
    Ieee,
    /// A float whose only NaN has all bits set.
    NoInfinity,
    /// A float whose every code is a number.
    Finite
  };

  /// From a name such as `s32` or `e4m3x2`.
  static std::optional<Type> find(llvm::StringRef name);

  bool isFloat() const { return kind >= Kind::Ieee; }
  bool isSigned() const { return kind == Kind::Signed; }
  unsigned getBytes() const { return bits * count / 8; }
  int getBias() const { return (1 << (exponentBits - 1)) - 1; }

  /// The lowest element of a register, with zeros above it.
  uint64_t truncate(uint64_t value) const {
    return value & (~0ULL >> (64 - bits));
  }
  /// The same, with copies of the sign above a signed integer.
  uint64_t extend(uint64_t value) const {
    return isSigned() ? llvm::SignExtend64(value, bits) : truncate(value);
  }

  /// The value of the lowest element. It is exact, but for a 64-bit integer,
  /// which is rounded to odd so that it can be rounded again.
  double decode(uint64_t code) const;
  /// A float's bits. With `saturates`, no result is infinite. Except in f64, a
  /// NaN becomes the canonical one, which has every bit set but the sign.
  uint64_t encode(double value, Rounding rounding = Rounding::NearestEven,
                  bool saturates = false) const;
  /// Zero in place of a subnormal number of this type.
  double flush(double value) const;

  Kind kind = Kind::Unsigned;
  /// The room of one element, of which FP6 leaves two bits unused.
  uint8_t bits = 32;
  uint8_t exponentBits = 0, fractionBits = 0;
  /// The elements in a register.
  uint8_t count = 1;
};

inline constexpr Type kF32 = {Type::Kind::Ieee, 32, 8, 23};

double roundToInteger(double value, Rounding rounding);

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_TYPES_H
