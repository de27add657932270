#include "Types.h"

#include <bit>
#include <cmath>

namespace mlir::qgemm::simulator {

std::optional<Type> Type::find(llvm::StringRef name) {
  static constexpr std::pair<llvm::StringLiteral, Type> kNamed[] = {
      {"pred", {Kind::Unsigned, 1}},
      {"f64", {Kind::Ieee, 64, 11, 52}},
      {"f32", kF32},
      {"f16", {Kind::Ieee, 16, 5, 10}},
      {"bf16", {Kind::Ieee, 16, 8, 7}},
      {"e5m2", {Kind::Ieee, 8, 5, 2}},
      {"e4m3", {Kind::NoInfinity, 8, 4, 3}},
      {"e3m2", {Kind::Finite, 8, 3, 2}},
      {"e2m3", {Kind::Finite, 8, 2, 3}},
      {"e2m1", {Kind::Finite, 4, 2, 1}}};
  uint8_t count = name.consume_back("x2") ? 2 : 1, bits = 0;
  for (auto [known, type] : kNamed)
    if (name == known && type.bits * count <= 64)
      return Type{type.kind, type.bits, type.exponentBits, type.fractionBits,
                  count};
  bool isSigned = name.consume_front("s");
  if ((!isSigned && !name.consume_front("u") && !name.consume_front("b")) ||
      name.getAsInteger(10, bits) || bits < 8 || bits * count > 64 ||
      !std::has_single_bit(bits))
    return std::nullopt;
  return Type{isSigned ? Kind::Signed : Kind::Unsigned, bits, 0, 0, count};
}

static double getPowerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

static uint64_t getSignBit(const Type &type) {
  return uint64_t{1} << (type.exponentBits + type.fractionBits);
}

static uint64_t getLargestCode(const Type &type) {
  uint64_t top = getSignBit(type) - 1;
  if (type.kind == Type::Kind::Ieee)
    return top - (uint64_t{1} << type.fractionBits);
  return top - (type.kind == Type::Kind::NoInfinity);
}

double Type::decode(uint64_t code) const {
  if (!isFloat()) {
    bool isNegative = isSigned() && static_cast<int64_t>(extend(code)) < 0;
    uint64_t size = isNegative ? -extend(code) : extend(code);
    constexpr uint64_t kLost = 0x7FF;
    if (size >> 53)
      size = (size | ((size & kLost) + kLost)) & ~kLost;
    return isNegative ? -static_cast<double>(size) : static_cast<double>(size);
  }
  if (bits == 64)
    return std::bit_cast<double>(code);
  if (bits == 32)
    return std::bit_cast<float>(static_cast<uint32_t>(code));
  uint64_t sign = getSignBit(*this), magnitude = code & (sign - 1);
  uint64_t largest = getLargestCode(*this);
  int field = std::max<int>(magnitude >> fractionBits, 1);
  double value = static_cast<int>(magnitude - ((field - 1) << fractionBits)) *
                 getPowerOfTwo(field - getBias() - fractionBits);
  if (magnitude > largest)
    value = kind == Kind::Ieee && magnitude == largest + 1 ? INFINITY : NAN;
  return code & sign ? -value : value;
}

double roundToInteger(double value, Rounding rounding) {
  if (rounding == Rounding::NearestEven)
    return std::nearbyint(value);
  if (rounding == Rounding::TowardZero)
    return std::trunc(value);
  return rounding == Rounding::Down ? std::floor(value) : std::ceil(value);
}

uint64_t Type::encode(double value, Rounding rounding, bool saturates) const {
  if (bits == 64)
    return std::bit_cast<uint64_t>(value);
  if (std::isnan(value))
    return getSignBit(*this) - 1;
  if (bits == 32 && rounding == Rounding::NearestEven && !saturates)
    return std::bit_cast<uint32_t>(static_cast<float>(value));

  bool isNegative = std::signbit(value);
  uint64_t sign = isNegative ? getSignBit(*this) : 0;
  uint64_t largest = getLargestCode(*this);
  if (std::isinf(value))
    return sign | (largest + !saturates);
  int least = 1 - getBias();
  int exponent = value == 0 ? least : std::max(std::ilogb(value), least);
  // A significand that rounds up to the next power of two carries by itself.
  uint64_t code =
      (static_cast<uint64_t>(exponent - least) << fractionBits) +
      static_cast<uint64_t>(std::abs(roundToInteger(
          value * getPowerOfTwo(fractionBits - exponent), rounding)));
  saturates |= rounding == Rounding::TowardZero ||
               rounding == (isNegative ? Rounding::Up : Rounding::Down);
  return sign | std::min(code, largest + !saturates);
}

double Type::flush(double value) const {
  return std::abs(value) < getPowerOfTwo(1 - getBias())
             ? std::copysign(0.0, value)
             : value;
}

} // namespace mlir::qgemm::simulator
