// Conversions between f32 and narrower types, from their parameters alone.

#include "Rounding.h"

#include "mlir/IR/TypeUtilities.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;

namespace {

constexpr int kF32FractionBits = 23, kF32Bias = 127;
constexpr int64_t kF32Infinity = 0x7F800000, kF32NaN = 0x7FC00000;

/// A signed float type that has subnormals.
struct FloatFormat {
  explicit FloatFormat(FloatType type) {
    const llvm::fltSemantics &semantics = type.getFloatSemantics();
    bits = static_cast<int>(type.getWidth());
    fractionBits = static_cast<int>(type.getFPMantissaWidth()) - 1;
    bias = 1 - APFloat::semanticsMinExponent(semantics);
    largest = APFloat::getLargest(semantics).convertToFloat();
    hasInfinity = APFloat::semanticsHasInf(semantics);
    hasNaN = APFloat::semanticsHasNaN(semantics);
    negativeZeroIsNaN = APFloat(semantics, APInt::getSignMask(bits)).isNaN();
  }

  int64_t signBit() const { return int64_t{1} << (bits - 1); }
  int droppedBits() const { return kF32FractionBits - fractionBits; }
  /// What turns this type's exponent field into f32's.
  int64_t rebias() const {
    return int64_t{kF32Bias - bias} << kF32FractionBits;
  }
  double smallest() const { return std::ldexp(1.0, 1 - bias - fractionBits); }

  int bits, fractionBits, bias;
  float largest;
  bool hasInfinity, hasNaN, negativeZeroIsNaN;
};

int64_t bitsOf(double value) {
  return std::bit_cast<int32_t>(static_cast<float>(value));
}

Value toF32Value(Emitter &b, Value integers) {
  return b.make<arith::SIToFPOp>(withElement(integers, b.getF32Type()),
                                 integers);
}

} // namespace

Value qgemm::roundToInteger(Emitter &b, Value value, Rounding rounding) {
  // Adding this leaves no fraction bits, and the integer in the low ones.
  constexpr double kShifter = 0x1.8p23;
  Value shifted = b.add(value, kShifter);
  Value nearest = b.sub(b.bitcast(shifted, b.getI32Type()), bitsOf(kShifter));
  if (rounding == Rounding::NearestEven)
    return nearest;
  Value excess = b.sub(b.sub(shifted, kShifter), value);
  Value tiedUp = b.bitAnd(b.eq(excess, 0.5), b.gt(nearest, 0));
  Value tiedDown = b.bitAnd(b.eq(excess, -0.5), b.lt(nearest, 0));
  return b.select(tiedUp, b.sub(nearest, 1),
                  b.select(tiedDown, b.add(nearest, 1), nearest));
}

Value qgemm::widenFloat(Emitter &b, Value value) {
  auto type = cast<FloatType>(getElementTypeOrSelf(value));
  Type i32 = b.getI32Type(), f32 = b.getF32Type();
  Value code = b.zext(b.bitcast(value, b.getIntegerType(type.getWidth())), i32);
  if (type.isBF16())
    return b.bitcast(b.shl(code, 16), f32);
  if (isa<Float8E8M0FNUType>(type)) {
    Value power = b.max(b.shl(code, kF32FractionBits), bitsOf(0x1p-127));
    return b.bitcast(b.select(b.eq(code, 0xFF), kF32NaN, power), f32);
  }

  FloatFormat format(type);
  int64_t allOnes = format.signBit() - 1;
  Value magnitude = b.bitAnd(code, allOnes);
  Value aligned = b.shl(magnitude, format.droppedBits());
  // Multiplying an f32 subnormal instead would be very slow on some CPUs.
  Value subnormal = b.mul(toF32Value(b, magnitude), format.smallest());
  Value bits =
      b.select(b.lt(magnitude, 1 << format.fractionBits),
               b.bitcast(subnormal, i32), b.add(aligned, format.rebias()));
  if (format.hasInfinity)
    bits = b.select(b.gt(bits, bitsOf(format.largest)),
                    b.bitOr(aligned, kF32Infinity), bits);
  else if (format.hasNaN)
    bits = b.select(format.negativeZeroIsNaN ? b.eq(code, format.signBit())
                                             : b.eq(magnitude, allOnes),
                    kF32NaN, bits);
  Value sign = b.shl(b.bitAnd(code, format.signBit()), 32 - format.bits);
  return b.bitcast(b.bitOr(bits, sign), f32);
}

Value qgemm::widenThroughF16(Emitter &b, Value value) {
  auto type = cast<FloatType>(getElementTypeOrSelf(value));
  if (type.getWidth() > 8 || isa<Float8E8M0FNUType>(type))
    return nullptr;
  FloatFormat format(type), half(b.getF16Type());
  if (format.negativeZeroIsNaN)
    return nullptr;
  // Copies of the sign fill the exponent bits that the type lacks.
  int shift = half.fractionBits - format.fractionBits;
  Value code = b.bitcast(value, b.getIntegerType(format.bits));
  Value bits = b.shl(b.sext(code, b.getI16Type()), shift);
  int64_t copies = half.signBit() - (format.signBit() << shift);
  // Only a NaN's ones carry into the copy, which then stays set.
  if (format.hasNaN && !format.hasInfinity)
    bits = b.bitXor(bits, b.bitAnd(b.add(bits, 1 << shift), copies));
  else
    bits = b.bitAnd(bits, ~copies);
  Value wide = b.make<arith::ExtFOp>(withElement(value, b.getF32Type()),
                                     b.bitcast(bits, b.getF16Type()));
  return b.mul(wide, std::ldexp(1.0, half.bias - format.bias));
}

/// The code of a magnitude of up to 8 bits, rounded to nearest even. Adding a
/// power of two whose last place is the type's does the rounding, for normal
/// and subnormal values alike, and leaves the significand in the low bits.
static Value encodeByAdding(Emitter &b, Value bits, const FloatFormat &format) {
  int dropped = format.droppedBits();
  int64_t leastNormal = bitsOf(std::ldexp(1.0, 1 - format.bias));
  int64_t shift = int64_t{dropped} << kF32FractionBits;
  // It is even, and cancels the bias of the exponent that is added below.
  int64_t offset = -((leastNormal + shift) >> dropped) & UINT8_MAX;
  Value shifter =
      b.add(b.max(b.bitAnd(bits, kF32Infinity), leastNormal), shift + offset);
  Type f32 = b.getF32Type();
  Value sum = b.add(b.bitcast(bits, f32), b.bitcast(shifter, f32));
  return b.bitAnd(
      b.add(b.bitcast(sum, b.getI32Type()), b.shr(shifter, dropped)),
      UINT8_MAX);
}

/// The code of a magnitude, given as the bits of an f32 that is not too large.
static Value encodeMagnitude(Emitter &b, Value bits, const FloatFormat &format,
                             Rounding rounding) {
  if (format.bits <= 8 && rounding == Rounding::NearestEven)
    return encodeByAdding(b, bits, format);
  int dropped = format.droppedBits();
  Value rebiased = b.sub(bits, format.rebias());
  Value sum = b.add(rebiased, (1 << (dropped - 1)) - 1);
  if (rounding == Rounding::NearestEven)
    sum = b.add(sum, b.bitAnd(b.shr(rebiased, dropped), 1));
  Value normal = b.shr(sum, dropped);
  if (format.bias == kF32Bias)
    return normal;
  Value steps = b.mul(b.bitcast(bits, b.getF32Type()), 1 / format.smallest());
  return b.select(b.lt(bits, bitsOf(std::ldexp(1.0, 1 - format.bias))),
                  roundToInteger(b, steps, rounding), normal);
}

Value qgemm::narrowFloat(Emitter &b, Value value, FloatType type,
                         Rounding rounding) {
  auto finish = [&](Value code) {
    return b.bitcast(b.zext(code, b.getIntegerType(type.getWidth())), type);
  };
  Value bits = b.bitcast(value, b.getI32Type());
  if (isa<Float8E8M0FNUType>(type))
    return finish(b.shr(bits, kF32FractionBits));

  FloatFormat format(type);
  // The next power of two takes the code of infinity.
  int64_t limit = format.bits <= 8 ? bitsOf(format.largest)
                                   : (bitsOf(format.largest) & kF32Infinity) +
                                         (int64_t{1} << kF32FractionBits);
  Value magnitude = b.bitAnd(bits, INT32_MAX);
  Value code = encodeMagnitude(b, b.min(magnitude, limit), format, rounding);
  Value sign = b.bitAnd(b.shr(bits, 32 - format.bits), format.signBit());
  if (format.negativeZeroIsNaN)
    sign = b.select(b.eq(code, 0), 0, sign);
  int64_t nan = !format.hasNaN             ? 0
                : format.negativeZeroIsNaN ? format.signBit()
                                           : format.signBit() - 1;
  return finish(
      b.select(b.gt(magnitude, kF32Infinity), nan, b.bitOr(code, sign)));
}

std::pair<int64_t, int64_t> qgemm::getIntegerRange(Type type,
                                                   Encoding encoding) {
  unsigned bits = getElementBits(type);
  if (encoding == Encoding::Ternary)
    return {-1, 1};
  if (encoding == Encoding::Unsigned)
    return {0, llvm::maxUIntN(bits)};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

Value qgemm::decodeIntegers(Emitter &b, Value codes, Encoding encoding,
                            Type type) {
  if (encoding == Encoding::Signed)
    return b.sext(codes, type);
  Value value = b.zext(codes, type);
  return encoding == Encoding::Ternary ? b.sub(b.max(value, 1), 2) : value;
}

std::pair<int64_t, int64_t> qgemm::getCodeRange(const Operand &operand) {
  if (operand.table) {
    // Far past what any instruction takes, yet safe to compute with.
    auto clamp = [](float entry) {
      return std::llround(std::clamp(entry, -0x1p30F, 0x1p30F));
    };
    auto [low, high] = std::ranges::minmax(operand.table.asArrayRef());
    return {clamp(std::floor(low)), clamp(std::ceil(high))};
  }
  if (!operand.highBits)
    return getIntegerRange(operand.getElementType(), operand.encoding);
  return {0,
          llvm::maxUIntN(getElementBits(operand.getElementType()) +
                         getElementBits(operand.highBits->values.getType()))};
}

Value qgemm::joinBits(Emitter &b, Value codes, Value highBits, Type type) {
  Value low = b.zext(codes, type);
  return b.bitOr(
      low, b.shl(b.zext(highBits, type), getElementBits(codes.getType())));
}

Value qgemm::selectEntries(Emitter &b, Value codes, ArrayRef<float> table,
                           Type type) {
  Type shaped = withElement(codes, type);
  auto entries = llvm::map_to_vector(table, [&](float entry) {
    return type.isInteger() ? b.constant(shaped, std::llround(entry))
                            : b.constant(shaped, static_cast<double>(entry));
  });
  Value index = b.zext(codes, b.getIntegerType(getElementBits(type)));
  for (int64_t bit = 1; entries.size() > 1; bit *= 2) {
    Value isEven = b.eq(b.bitAnd(index, bit), 0);
    for (size_t i = 0; i < entries.size() / 2; ++i)
      entries[i] = b.select(isEven, entries[2 * i], entries[2 * i + 1]);
    entries.truncate(entries.size() / 2);
  }
  return entries.front();
}

Value qgemm::readLevel(Emitter &b, Value values, Encoding encoding) {
  if (!getElementTypeOrSelf(values).isInteger())
    return values;
  return b.make<arith::SIToFPOp>(
      withElement(values, b.getF32Type()),
      decodeIntegers(b, values, encoding, b.getI32Type()));
}
