// Integer arithmetic, logic, comparisons and selection.

#include "../Decoder.h"

namespace mlir::qgemm::simulator {
namespace {

using U64 = uint64_t;
using Wide = __int128;

Type needInteger(Decoder &d, bool allowsPairs = false) {
  Type type = d.needType();
  d.require(!type.isFloat() && (allowsPairs || type.count == 1));
  return type;
}

Wide widen(Type type, U64 value) {
  return type.isSigned() ? Wide{static_cast<int64_t>(type.extend(value))}
                         : Wide{type.truncate(value)};
}

/// For an operation whose low bits depend only on its operands' low bits.
template <typename Operation>
Action decodeModular(Decoder &d) {
  return forEachElement(d, needInteger(d, true), 2,
                        [](U64 a, U64 b, U64) { return Operation()(a, b); });
}

template <bool adds>
Action decodeMultiply(Decoder &d) {
  bool isHigh = d.needAny({"hi", "lo", "wide"}) == 0;
  Type type = needInteger(d);
  return forEachLane(d, 2 + adds, [=](U64 a, U64 b, U64 c) {
    auto product =
        static_cast<unsigned __int128>(widen(type, a)) * widen(type, b);
    return static_cast<U64>(product >> (isHigh ? type.bits : 0)) +
           (adds ? c : 0);
  });
}

template <bool isRemainder>
Action decodeDivide(Decoder &d) {
  Type type = needInteger(d);
  return forEachLane(d, 2, [=](U64 a, U64 b, U64) -> U64 {
    Wide x = widen(type, a), y = widen(type, b);
    // The manual leaves that result unspecified, and it does not trap.
    return y == 0 ? -1 : isRemainder ? x % y : x / y;
  });
}

template <bool isMax>
Action decodeExtreme(Decoder &d) {
  bool isRelu = d.take("relu");
  Type type = needInteger(d, true);
  return forEachElement(d, type, 2, [=](U64 a, U64 b, U64) {
    U64 result = (widen(type, a) < widen(type, b)) == isMax ? b : a;
    return isRelu && widen(type, result) < 0 ? 0 : result;
  });
}

template <bool isLeft>
Action decodeShift(Decoder &d) {
  Type type = needInteger(d);
  return forEachLane(d, 2, [=](U64 a, U64 b, U64) -> U64 {
    uint32_t amount = std::min<uint32_t>(b, type.bits);
    return isLeft ? widen(type, a) << amount : widen(type, a) >> amount;
  });
}

Action decodeFunnelShift(Decoder &d) {
  bool isLeft = d.needAny({"r", "l"}), wraps = d.needAny({"clamp", "wrap"});
  d.need({"b32"});
  return forEachLane(d, 3, [=](U64 a, U64 b, U64 c) {
    uint32_t amount = wraps ? c % 32 : std::min<uint32_t>(c, 32);
    return (b << 32 | static_cast<uint32_t>(a)) >>
           (isLeft ? 32 - amount : amount);
  });
}

Action decodeUnary(Decoder &d, U64 (*compute)(Type, U64)) {
  Type type = needInteger(d);
  return forEachLane(d, 1, [=](U64 a, U64, U64) { return compute(type, a); });
}

Action decodeExtract(Decoder &d) {
  Type type = needInteger(d);
  return forEachLane(d, 3, [=](U64 a, U64 b, U64 c) -> U64 {
    Type field = type;
    field.bits = std::min<uint8_t>(c, type.bits);
    return field.bits
               ? field.extend(widen(type, a) >> std::min<uint8_t>(b, type.bits))
               : 0;
  });
}

Action decodeInsert(Decoder &d) {
  needInteger(d);
  Register f = d.needValue(), a = d.needValue(), b = d.needValue(),
           start = d.needValue(), length = d.needValue();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      uint8_t first = std::min<uint8_t>(warp[start][lane], 64);
      U64 field = ((Wide{1} << std::min<uint8_t>(warp[length][lane], 64)) - 1)
                  << first;
      warp[f][lane] =
          (warp[b][lane] & ~field) | (warp[a][lane] << first % 64 & field);
    }
  };
}

Action decodePermute(Decoder &d) {
  d.need({"b32"});
  return forEachLane(d, 3, [](U64 a, U64 b, U64 c) {
    U64 bytes = b << 32 | static_cast<uint32_t>(a), result = 0;
    for (unsigned i = 0; i < 4; ++i, c >>= 4) {
      U64 byte = bytes >> 8 * (c & 7) & 0xFF;
      result |= (c & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
  });
}

Action decodeLookup(Decoder &d) {
  d.need({"b32"});
  Register to = d.needValue(), a = d.needValue(), b = d.needValue(),
           c = d.needValue();
  int64_t table = d.needConstant();
  return [=](Warp &warp, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      U64 x = warp[a][lane], y = warp[b][lane], z = warp[c][lane], result = 0;
      for (unsigned row : Lanes{static_cast<uint8_t>(table)})
        result |= (row & 4 ? x : ~x) & (row & 2 ? y : ~y) & (row & 1 ? z : ~z);
      warp[to][lane] = result;
    }
  };
}

Action decodeCompare(Decoder &d) {
  // In this order, it gets a bit each for less, equal and greater.
  int outcomes = d.takeAny({"lt", "eq", "le", "gt", "ne", "ge"}) + 1;
  Type type = needInteger(d);
  d.require(outcomes > 0);
  return forEachLane(d, 2, [=](U64 a, U64 b, U64) -> U64 {
    Wide x = widen(type, a), y = widen(type, b);
    return outcomes >> (x < y ? 0 : x == y ? 1 : 2) & 1;
  });
}

Action decodeSelect(Decoder &d) {
  d.needType();
  return forEachLane(d, 3, [](U64 a, U64 b, U64 c) { return c & 1 ? a : b; });
}

Action decodeConvert(Decoder &d) {
  bool saturates = d.take("sat");
  Type to = needInteger(d), from = needInteger(d);
  Wide top = (Wide{1} << (to.bits - to.isSigned())) - 1;
  Wide bottom = to.isSigned() ? -top - 1 : 0;
  return forEachLane(d, 1, [=](U64 a, U64, U64) {
    Wide value = widen(from, a);
    return to.extend(saturates ? std::clamp(value, bottom, top) : value);
  });
}

U64 negate(Type, U64 a) { return -a; }
U64 invert(Type, U64 a) { return ~a; }
U64 dropSign(Type type, U64 a) { return widen(type, a) < 0 ? -a : a; }
U64 countOnes(Type type, U64 a) { return std::popcount(type.truncate(a)); }
U64 countLeadingZeros(Type type, U64 a) {
  return type.bits - std::bit_width(type.truncate(a));
}

} // namespace

ArrayRef<Opcode> getIntegerOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"add", decodeModular<std::plus<>>},
      {"sub", decodeModular<std::minus<>>},
      {"and", decodeModular<std::bit_and<>>},
      {"or", decodeModular<std::bit_or<>>},
      {"xor", decodeModular<std::bit_xor<>>},
      {"mul", decodeMultiply<false>},
      {"mad", decodeMultiply<true>},
      {"div", decodeDivide<false>},
      {"rem", decodeDivide<true>},
      {"min", decodeExtreme<false>},
      {"max", decodeExtreme<true>},
      {"shr", decodeShift<false>},
      {"shl", decodeShift<true>},
      {"shf", decodeFunnelShift},
      {"neg", [](Decoder &d) { return decodeUnary(d, negate); }},
      {"not", [](Decoder &d) { return decodeUnary(d, invert); }},
      {"abs", [](Decoder &d) { return decodeUnary(d, dropSign); }},
      {"popc", [](Decoder &d) { return decodeUnary(d, countOnes); }},
      {"clz", [](Decoder &d) { return decodeUnary(d, countLeadingZeros); }},
      {"bfe", decodeExtract},
      {"bfi", decodeInsert},
      {"prmt", decodePermute},
      {"lop3", decodeLookup},
      {"setp", decodeCompare},
      {"selp", decodeSelect},
      {"cvt", decodeConvert}};
  return kOpcodes;
}

} // namespace mlir::qgemm::simulator
