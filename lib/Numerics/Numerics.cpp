#include "Rounding.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;

Value Numerics::toF32(Value value) {
  return getElementTypeOrSelf(value).isF32() ? value : widen(value);
}

Value Numerics::fromF32(Value value, Type type, Rounding rounding) {
  return type.isF32() ? value : narrow(value, cast<FloatType>(type), rounding);
}

Value Numerics::multiplyScales(ValueRange scales) {
  Value product;
  for (Value scale : scales)
    product = product ? b.mul(product, toF32(scale)) : toF32(scale);
  return product;
}

static Term decodeZero(Emitter &b, const Scaling &scaling) {
  if (!scaling.zeros)
    return scaling.constantZero;
  return decodeIntegers(b, scaling.zeros, scaling.encoding, b.getI32Type());
}

Value Numerics::dequantize(Value codes, const Scaling &scaling) {
  Value value;
  if (isa<FloatType>(getElementTypeOrSelf(codes))) {
    value = toF32(codes);
  } else if (scaling.table) {
    value = lookUp(codes, scaling.table, b.getF32Type());
  } else {
    value = scaling.highBits
                ? joinBits(b, codes, scaling.highBits, b.getI32Type())
                : decodeIntegers(b, codes, scaling.encoding, b.getI32Type());
    value = b.sub(value, decodeZero(b, scaling));
    value = b.make<arith::SIToFPOp>(withElement(value, b.getF32Type()), value);
  }
  if (Value scale = multiplyScales(scaling.scales))
    value = b.mul(value, scaling.spread(scale));
  if (Value minimum = multiplyScales(scaling.minimums))
    value = b.add(value, scaling.spread(minimum));
  return value;
}

static Value encodeIntegers(Emitter &b, Value value, Type type,
                            const Scaling &scaling, Rounding rounding) {
  auto [low, high] = getIntegerRange(type, scaling.encoding);
  // With a constant zero point, one clamp of the float saturates the code.
  int64_t slack = scaling.zeros ? UINT8_MAX : 0;
  Value clamped = b.min(b.max(value, low - scaling.constantZero - slack),
                        high - scaling.constantZero + slack);
  Value code = roundToInteger(b, clamped, rounding);
  code = b.add(code, decodeZero(b, scaling));
  if (scaling.zeros)
    code = b.min(b.max(code, low), high);
  if (scaling.encoding == Encoding::Ternary)
    code = b.add(code, 2);
  return b.zext(b.select(b.isNaN(value), 0, code), type);
}

Value Numerics::quantize(QuantizeOp op, Value input, const Scaling &scaling) {
  Value value = toF32(input), scale = multiplyScales(scaling.scales);
  std::optional<APFloat> numerator = op.getReciprocal();
  // The reciprocal of a power of two is exact, and a product is cheaper.
  if (!numerator && scaling.scales.size() == 1 &&
      isa<Float8E8M0FNUType>(getElementTypeOrSelf(scaling.scales.front())))
    numerator = APFloat(1.0F);
  if (numerator && scale)
    value = b.mul(
        value,
        scaling.spread(b.div(
            b.constant(scale.getType(), numerator->convertToDouble()), scale)));
  else if (numerator)
    value = b.mul(value, numerator->convertToDouble());
  else if (scale)
    value = b.div(value, scaling.spread(scale));

  Type type = op.getType().getElementType();
  if (type.isInteger())
    return encodeIntegers(b, value, type, scaling, op.getRounding());
  // A NaN scale makes the value NaN, which a type without one turns into zero.
  if (!scale ||
      !APFloat::semanticsHasNaN(cast<FloatType>(type).getFloatSemantics()))
    return fromF32(value, type, op.getRounding());
  // The others are cleared as codes, of which several share a register.
  Type integer = b.getIntegerType(type.getIntOrFloatBitWidth());
  Value mask = b.sub(b.zext(b.isNaN(scale), integer), 1);
  Value codes = b.bitcast(fromF32(value, type, op.getRounding()), integer);
  return b.bitcast(b.bitAnd(codes, scaling.spread(mask)), type);
}

/// `value` rounded to a power of two, and divided by 2^exponent. It goes up
/// where adding `nudge` to its f64 fraction carries. In f64 none is subnormal.
static Value roundToPowerOfTwo(Emitter &b, Value value, int64_t nudge,
                               int exponent) {
  constexpr int64_t kExponentField = int64_t{0x7FF} << 52;
  Type f64 = b.getF64Type();
  Value wide = b.make<arith::ExtFOp>(withElement(value, f64), value);
  Value bits = b.add(b.bitcast(wide, b.getI64Type()), nudge);
  Value power = b.bitcast(b.bitAnd(bits, kExponentField), f64);
  return b.make<arith::TruncFOp>(value.getType(),
                                 b.mul(power, std::ldexp(1.0, -exponent)));
}

static Value applyRule(Emitter &b, FindScaleOp op, Value magnitude,
                       Value global) {
  constexpr int64_t kWholeFraction = (int64_t{1} << 52) - 1;
  int exponent = ilogb(op.getLargest());
  ScaleRule rule = op.getRule();
  if (rule == ScaleRule::Floor)
    return roundToPowerOfTwo(b, magnitude, 0, exponent);
  if (rule == ScaleRule::Ceil)
    return roundToPowerOfTwo(b, magnitude, kWholeFraction, exponent);
  if (rule == ScaleRule::Even)
    return roundToPowerOfTwo(
        b, magnitude, int64_t{1} << (51 - op.getMantissaBits().value_or(0)),
        exponent);
  Value ratio = b.div(magnitude, op.getLargest().convertToDouble());
  if (global)
    ratio = b.div(ratio, global);
  return rule == ScaleRule::RatioCeil
             ? roundToPowerOfTwo(b, ratio, kWholeFraction, 0)
             : ratio;
}

Value Numerics::findScale(FindScaleOp op, Value magnitude, Value global) {
  auto raise = [&](Value value, std::optional<APFloat> floor) {
    return floor ? b.max(value, floor->convertToDouble()) : value;
  };
  Value scale = applyRule(b, op, raise(magnitude, op.getMinAmax()), global);
  if (std::optional<APFloat> ifZero = op.getIfZero())
    scale = b.select(b.eq(magnitude, 0.0), ifZero->convertToDouble(), scale);

  auto type = cast<FloatType>(op.getType().getElementType());
  const llvm::fltSemantics &semantics = type.getFloatSemantics();
  scale =
      raise(raise(scale, op.getMinScale()), APFloat::getSmallest(semantics));
  scale = b.min(scale, APFloat::getLargest(semantics).convertToDouble());

  double nan = std::nan("");
  scale = b.select(b.lt(magnitude, HUGE_VAL), scale, nan);
  if (global)
    scale = b.select(b.isNaN(global), nan, scale);
  return fromF32(scale, type);
}
