#include "qgemm/Reference/Element.h"

#include "llvm/ADT/TypeSwitch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

using Kind = Element::Kind;

std::optional<Element> Element::get(Type type) {
  if (type.isSignlessInteger(1))
    return Element{Kind::Boolean, 1};
  if (!isDataType(type) && !isScaleType(type))
    return std::nullopt;
  auto is = [](Element element) { return [=](Type) { return element; }; };
  return llvm::TypeSwitch<Type, Element>(type)
      .Case<Float32Type>(is(getF32()))
      .Case<BFloat16Type>(is({Kind::Ieee, 16, 7, 127}))
      .Case<Float16Type>(is({Kind::Ieee, 16, 10, 15}))
      .Case<Float8E5M2Type>(is({Kind::Ieee, 8, 2, 15}))
      .Case<Float8E4M3FNType>(is({Kind::NanAtTop, 8, 3, 7}))
      .Case<Float8E5M2FNUZType>(is({Kind::NanAtNegativeZero, 8, 2, 16}))
      .Case<Float8E4M3FNUZType>(is({Kind::NanAtNegativeZero, 8, 3, 8}))
      .Case<Float6E3M2FNType>(is({Kind::Finite, 6, 2, 3}))
      .Case<Float6E2M3FNType>(is({Kind::Finite, 6, 3, 1}))
      .Case<Float4E2M1FNType>(is({Kind::Finite, 4, 1, 1}))
      .Case<Float8E8M0FNUType>(is({Kind::PowerOfTwo, 8, 0, 127}))
      .Default(is({Kind::Integer, type.getIntOrFloatBitWidth()}));
}

/// Much quicker than ldexp, for exponents of normal doubles.
static double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// floor(log2 magnitude), or `least` if that is larger.
static int getExponent(double magnitude, int least) {
  auto field = static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52);
  return std::max(field - 1023, least);
}

static Code getSignBit(const Element &element) {
  return Code{1} << (element.bits - 1);
}

static Code getLargestCode(const Element &element) {
  Code allOnes = getSignBit(element) - 1;
  switch (element.kind) {
  case Kind::Ieee:
    return allOnes - (Code{1} << element.fractionBits);
  case Kind::NanAtTop:
    return allOnes - 1;
  case Kind::PowerOfTwo:
    return 254;
  default:
    return allOnes;
  }
}

static Code getNanCode(const Element &element) {
  switch (element.kind) {
  case Kind::Ieee:
  case Kind::NanAtTop:
    return getSignBit(element) - 1;
  case Kind::NanAtNegativeZero:
    return getSignBit(element);
  case Kind::PowerOfTwo:
    return 255;
  default:
    return 0;
  }
}

double Element::getLargest() const { return decode(getLargestCode(*this)); }

double Element::getSmallest() const {
  return decode(kind == Kind::PowerOfTwo ? 0 : 1);
}

double Element::getSpacing(double magnitude) const {
  return powerOfTwo(getExponent(std::abs(magnitude), 1 - bias) -
                    static_cast<int>(fractionBits));
}

static float decodeInteger(Code code, unsigned bits, Encoding encoding) {
  auto value = static_cast<int>(code);
  if (encoding == Encoding::Ternary)
    value = std::max(value - 2, -1);
  if (encoding == Encoding::Signed && value >= 1 << (bits - 1))
    value -= 1 << bits;
  return static_cast<float>(value);
}

float Element::decode(Code code, Encoding encoding) const {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (bits == 32)
    return isInteger() ? static_cast<float>(static_cast<int32_t>(code))
                       : std::bit_cast<float>(code);
  if (kind == Kind::Boolean)
    return static_cast<float>(code);
  if (isInteger())
    return decodeInteger(code, bits, encoding);
  if (kind == Kind::PowerOfTwo)
    return code == getNanCode(*this)
               ? kNan
               : static_cast<float>(powerOfTwo(static_cast<int>(code) - bias));

  Code signBit = getSignBit(*this), magnitude = code & (signBit - 1);
  Code hiddenBit = Code{1} << fractionBits;
  Code fraction = magnitude & (hiddenBit - 1);
  float sign = code & signBit ? -1.0F : 1.0F;
  if (kind == Kind::NanAtNegativeZero && code == signBit)
    return kNan;
  if (magnitude > getLargestCode(*this))
    return kind == Kind::Ieee && fraction == 0
               ? sign * std::numeric_limits<float>::infinity()
               : kNan;
  auto field = static_cast<int>(magnitude >> fractionBits);
  Code significand = field == 0 ? fraction : hiddenBit + fraction;
  int exponent = std::max(field, 1) - bias - static_cast<int>(fractionBits);
  return sign * static_cast<float>(significand * powerOfTwo(exponent));
}

static int64_t roundMagnitude(double magnitude, Rounding ties) {
  auto whole = static_cast<int64_t>(magnitude);
  double rest = magnitude - static_cast<double>(whole);
  bool tieGoesUp = ties == Rounding::NearestEven && whole % 2 == 1;
  return whole + (rest > 0.5 || (rest == 0.5 && tieGoesUp) ? 1 : 0);
}

/// The nearest float, or the one with the magnitude `limit` beyond that.
static Code encode(const Element &element, double value, Rounding ties,
                   Code limit) {
  if (std::isnan(value))
    return getNanCode(element);
  // Past every format's range, and far from the end of a double's.
  double magnitude = std::min(std::abs(value), 0x1p200);
  int least = 1 - element.bias, exponent = getExponent(magnitude, least);
  int64_t steps = roundMagnitude(
      magnitude * powerOfTwo(static_cast<int>(element.fractionBits) - exponent),
      ties);
  // A normal number's hidden bit carries into the exponent field.
  auto code = static_cast<Code>(std::min<int64_t>(
      (int64_t{exponent - least} << element.fractionBits) + steps, limit));
  bool hasSign = code != 0 || element.kind != Kind::NanAtNegativeZero;
  return hasSign && std::signbit(value) ? code | getSignBit(element) : code;
}

Code Element::round(double value) const {
  if (kind == Kind::Boolean)
    return value != 0 ? 1 : 0;
  assert(kind == Kind::Ieee && "only IEEE types overflow to infinity");
  if (bits == 32 && std::abs(value) <= std::numeric_limits<float>::max())
    return std::bit_cast<Code>(static_cast<float>(value));
  return encode(*this, value, Rounding::NearestEven, getLargestCode(*this) + 1);
}

Code Element::saturate(double value, Rounding ties) const {
  assert(!isInteger() && "integers need an encoding");
  if (kind != Kind::PowerOfTwo)
    return encode(*this, value, ties, getLargestCode(*this));
  if (std::isnan(value))
    return getNanCode(*this);
  double clamped = std::clamp(value, getSmallest(), getLargest());
  int exponent = getExponent(clamped, -bias);
  int64_t steps = roundMagnitude(clamped * powerOfTwo(-exponent), ties);
  return static_cast<Code>(exponent + bias + steps - 1);
}

Code Element::saturateInteger(double value, int64_t zero, Encoding encoding,
                              Rounding ties) const {
  if (std::isnan(value))
    return 0;
  // Further from zero than any zero point can bring back.
  constexpr double kFar = 1024;
  int64_t magnitude = roundMagnitude(std::min(std::abs(value), kFar), ties);
  int64_t sum = (value < 0 ? -magnitude : magnitude) + zero;
  int64_t codes = int64_t{1} << bits;
  if (encoding == Encoding::Ternary)
    return static_cast<Code>(std::clamp<int64_t>(sum, -1, 1) + 2);
  int64_t least = encoding == Encoding::Signed ? -codes / 2 : 0;
  return static_cast<Code>(std::clamp(sum, least, least + codes - 1) &
                           (codes - 1));
}
