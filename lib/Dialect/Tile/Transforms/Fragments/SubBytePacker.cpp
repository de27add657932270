#include "SubBytePacker.h"

#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

Value SubBytePacker::shiftOut(Value low, Value high, Value shifts) {
  if (!high)
    return b.shr(low, shifts);
  Type wide = b.getI16Type();
  Value pairs = b.bitOr(b.zext(low, wide), b.shl(b.zext(high, wide), 8));
  return b.zext(b.shr(pairs, b.zext(shifts, wide)), unit);
}

Value SubBytePacker::unpack(const Footprint &footprint, Value units) {
  // A CPU puts each element's two bytes side by side with one shuffle.
  if (mayStraddle() && !isGpu) {
    SmallVector<int64_t> pairs;
    for (int64_t first : footprint.unitOf)
      pairs.append({first, std::min(first + 1, getLength(units) - 1)});
    Type wide = b.getI16Type();
    return b.zext(b.shr(b.reinterpret(b.pick(units, pairs), wide),
                        b.constants(wide, footprint.shiftOf)),
                  unit);
  }
  Value high;
  if (mayStraddle())
    high = b.pick(units, llvm::map_to_vector(footprint.unitOf,
                                             [](int64_t i) { return i + 1; }));
  return shiftOut(b.pick(units, footprint.unitOf), high,
                  b.constants(unit, footprint.shiftOf));
}

Value SubBytePacker::packWords(const Footprint &footprint, Value codes) {
  int64_t count = getLength(codes), perWord = 32 / bits;
  bool isInOrder = llvm::all_of(llvm::seq(count), [&](int64_t i) {
    return footprint.unitOf[i] * 8 + footprint.shiftOf[i] == i * bits;
  });
  if (!isInOrder || 32 % bits != 0 || count % perWord != 0 ||
      std::ssize(footprint.owners) * 8 != count * bits)
    return nullptr;
  SmallVector<Value> words(count / perWord, b.i32(0));
  for (auto [i, code] :
       llvm::enumerate(getElements(b, b.zext(codes, b.getI32Type()))))
    words[i / perWord] =
        b.bitOr(b.shl(code, i % perWord * bits), words[i / perWord]);
  return b.reinterpret(fromElements(b, words), unit);
}

/// Each round puts at most one more element's bits into every unit.
Value SubBytePacker::pack(const Footprint &footprint, Value codes) {
  if (Value words = isGpu && bits < 8 ? packWords(footprint, codes) : nullptr)
    return words;
  struct Round {
    SmallVector<int64_t> element, left, right;
  };
  size_t count = footprint.owners.size();
  SmallVector<Round, 0> rounds;
  SmallVector<size_t> used(count);
  auto place = [&](int64_t target, int64_t element, int64_t left,
                   int64_t right) {
    if (used[target] == rounds.size())
      rounds.push_back({SmallVector<int64_t>(count, getLength(codes)),
                        SmallVector<int64_t>(count),
                        SmallVector<int64_t>(count)});
    Round &round = rounds[used[target]++];
    round.element[target] = element;
    round.left[target] = left;
    round.right[target] = right;
  };
  for (int64_t element : llvm::seq(getLength(codes))) {
    int64_t first = footprint.unitOf[element],
            shift = footprint.shiftOf[element];
    place(first, element, shift, 0);
    if (shift + bits > unit.getWidth())
      place(first + 1, element, 0, 8 - shift);
  }
  Value units;
  for (const Round &round : rounds) {
    Value part = b.shr(
        b.shl(b.pick(codes, round.element), b.constants(unit, round.left)),
        b.constants(unit, round.right));
    units = units ? b.bitOr(units, part) : part;
  }
  return units;
}
