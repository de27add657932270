// Floating-point arithmetic and conversions. Each is done in f64 and then
// rounded, which gives the correctly rounded result. That goes for `.approx`
// too, whose true bits the manual does not give.

#include "../Decoder.h"

#include <cmath>

namespace mlir::qgemm::simulator {
namespace {

using U64 = uint64_t;

/// The modifiers that say how operands are read and the result is written.
struct Mode {
  explicit Mode(Decoder &d)
      : rounding(static_cast<Rounding>(
            std::max(d.takeAny({"rn", "rz", "rm", "rp"}), 0))),
        flushes(d.take("ftz")), clamps(d.take("sat")), isRelu(d.take("relu")),
        saturates(d.take("satfinite")) {}

  double read(Type type, U64 code) const {
    double value = type.decode(code);
    return flushes && type.isFloat() ? type.flush(value) : value;
  }
  U64 write(Type type, double value) const {
    if (clamps)
      value = value > 0 ? std::min(value, 1.0) : 0;
    if (isRelu && value <= 0)
      value = 0;
    U64 code = type.encode(value, rounding, saturates);
    return flushes ? type.encode(type.flush(type.decode(code))) : code;
  }

  Rounding rounding;
  bool flushes, clamps, isRelu, saturates;
};

Type needFloat(Decoder &d) {
  Type type = d.needType();
  d.require(type.isFloat() && type.bits >= 16);
  return type;
}

using Compute = double (*)(double, double, double);

/// `inF64` takes the place of `compute` for a result that is not rounded again.
Action decodeArithmetic(Decoder &d, unsigned sources, Compute compute,
                        Compute inF64 = nullptr) {
  Mode mode(d);
  Type type = needFloat(d);
  // Rounding down also decides the sign of a sum that is zero.
  d.require(type.bits == 64 ? mode.rounding == Rounding::NearestEven
                            : mode.rounding != Rounding::Down);
  if (type.bits == 64 && inF64)
    compute = inF64;
  return forEachElement(d, type, sources, [=](U64 a, U64 b, U64 c) {
    return mode.write(type, compute(mode.read(type, a), mode.read(type, b),
                                    sources > 2 ? mode.read(type, c) : 0));
  });
}

template <unsigned sources, Compute compute, Compute inF64 = nullptr>
Action decodeExact(Decoder &d) {
  return decodeArithmetic(d, sources, compute, inF64);
}

template <Compute compute>
Action decodeFunction(Decoder &d) {
  d.take("approx");
  return decodeArithmetic(d, 1, compute);
}

/// Rounds to odd, so that rounding the sum again is like rounding it once.
double add(double a, double b, double = 0) {
  double sum = a + b, part = sum - a, lost = (a - (sum - part)) + (b - part);
  if (lost == 0 || !std::isfinite(sum) || std::bit_cast<U64>(sum) & 1)
    return sum;
  return std::nextafter(sum, lost * INFINITY);
}
double subtract(double a, double b, double) { return add(a, -b); }
double multiply(double a, double b, double) { return a * b; }
double multiplyAdd(double a, double b, double c) { return add(a * b, c); }
double addF64(double a, double b, double) { return a + b; }
double subtractF64(double a, double b, double) { return a - b; }
double multiplyAddF64(double a, double b, double c) {
  return std::fma(a, b, c);
}
double divide(double a, double b, double) { return a / b; }
/// Its reciprocal of a huge divisor is zero.
double divideQuickly(double a, double b, double) {
  return std::abs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b;
}
double negate(double a, double, double) { return -a; }
double dropSign(double a, double, double) { return std::abs(a); }
double invert(double a, double, double) { return 1 / a; }
double root(double a, double, double) { return std::sqrt(a); }
double invertRoot(double a, double, double) { return 1 / std::sqrt(a); }
double power(double a, double, double) { return std::exp2(a); }
double logarithm(double a, double, double) { return std::log2(a); }
double tangent(double a, double, double) { return std::tanh(a); }

template <bool isMax, bool keepsNan>
double choose(double a, double b, double) {
  if (std::isnan(a) || std::isnan(b))
    return keepsNan ? NAN : std::isnan(a) ? b : a;
  bool isLess = a < b || (a == b && std::signbit(a));
  return isLess == isMax ? b : a;
}

template <bool isMax>
Action decodeExtreme(Decoder &d) {
  Compute two = d.take("NaN") ? choose<isMax, true> : choose<isMax, false>;
  return decodeArithmetic(d, 2, two);
}

template <bool isMax>
Action decodeExtremeOfThree(Decoder &d) {
  constexpr auto kPlain = choose<isMax, false>, kNan = choose<isMax, true>;
  Compute plain = [](double a, double b, double c) {
    return kPlain(kPlain(a, b, 0), c, 0);
  };
  Compute nan = [](double a, double b, double c) {
    return kNan(kNan(a, b, 0), c, 0);
  };
  return decodeArithmetic(d, 3, d.take("NaN") ? nan : plain);
}

Action decodeDivide(Decoder &d) {
  d.take("full");
  return decodeArithmetic(d, 2, d.take("approx") ? divideQuickly : divide);
}

Action decodeCopySign(Decoder &d) {
  d.need({"f32"});
  return forEachLane(d, 2, [](U64 a, U64 b, U64) {
    return (a & 0x80000000) | (b & 0x7FFFFFFF);
  });
}

Action decodeCompare(Decoder &d) {
  // In this order, it gets a bit each for less, equal, greater and unordered.
  int outcomes =
      1 + d.needAny({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                     "equ", "leu", "gtu", "neu", "geu"});
  Mode mode(d);
  Type type = needFloat(d);
  ArrayRef<Register> results = d.needVector(type.count);
  Register a = d.needValue(), b = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      for (unsigned i = 0; i < type.count; ++i) {
        double x = mode.read(type, warp[a][lane] >> i * type.bits),
               y = mode.read(type, warp[b][lane] >> i * type.bits);
        warp[results[i]][lane] = outcomes >> (x < y    ? 0
                                              : x == y ? 1
                                              : x > y  ? 2
                                                       : 3) &
                                 1;
      }
    }
  };
}

/// Out of range it gives the nearest integer, and for a NaN zero.
U64 toInteger(Type type, double value) {
  double end = std::ldexp(1.0, type.bits - type.isSigned());
  if (std::isnan(value))
    return type.bits == 64 ? U64{1} << 63 : 0;
  if (value >= end)
    return type.truncate(~0ULL) >> type.isSigned();
  return type.isSigned() ? static_cast<int64_t>(std::max(value, -end))
                         : static_cast<U64>(std::max(value, 0.0));
}

Action decodeConvert(Decoder &d) {
  int toWhole = d.takeAny({"rni", "rzi", "rmi", "rpi"});
  Mode mode(d);
  Type to = d.needType(), from = d.needType();
  d.require(to.isFloat() ? to.count >= from.count
                         : from.isFloat() && toWhole >= 0 && to.count == 1);
  d.require(to.bits >= 16 || !to.isFloat() || mode.saturates);
  // Such an integer would be rounded twice.
  d.require(to.bits < 64 || from.bits < 64 || from.isFloat());
  // `.ftz` is only about f32.
  Mode in = mode, out = mode;
  in.flushes &= from.bits == 32;
  out.flushes &= to.bits == 32;
  bool hasTwoSources = to.count > from.count;
  return forEachLane(d, 1 + hasTwoSources, [=](U64 a, U64 b, U64) {
    U64 result = 0;
    for (unsigned i = 0; i < to.count; ++i) {
      // Of two sources, the first goes to the upper half.
      double value =
          in.read(from, hasTwoSources ? (i ? a : b) : a >> i * from.bits);
      if (toWhole >= 0)
        value = roundToInteger(value, static_cast<Rounding>(toWhole));
      result |= (to.isFloat() ? out.write(to, value) : toInteger(to, value))
                << i * to.bits;
    }
    return result;
  });
}

} // namespace

ArrayRef<Opcode> getFloatOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"add", decodeExact<2, add, addF64>},
      {"sub", decodeExact<2, subtract, subtractF64>},
      {"mul", decodeExact<2, multiply>},
      {"fma", decodeExact<3, multiplyAdd, multiplyAddF64>},
      {"neg", decodeExact<1, negate>},
      {"abs", decodeExact<1, dropSign>},
      {"div", decodeDivide},
      {"min", decodeExtreme<false>},
      {"max", decodeExtreme<true>},
      {"min", decodeExtremeOfThree<false>},
      {"max", decodeExtremeOfThree<true>},
      {"rcp", decodeFunction<invert>},
      {"sqrt", decodeFunction<root>},
      {"rsqrt", decodeFunction<invertRoot>},
      {"ex2", decodeFunction<power>},
      {"lg2", decodeFunction<logarithm>},
      {"tanh", decodeFunction<tangent>},
      {"copysign", decodeCopySign},
      {"setp", decodeCompare},
      {"cvt", decodeConvert}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
