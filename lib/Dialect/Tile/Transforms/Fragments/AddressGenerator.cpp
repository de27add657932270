#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"

#include "qgemm/Support/IndexAnalysis.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

AddressGenerator::AddressGenerator(Emitter &b, const ViewPosition &place)
    : b(b), view(place.view), layout(view.getLayout()),
      word(layout.packing.resolve(view.getBits())),
      // A GPU's index has 32 bits, which only a scratch buffer is sure to fit.
      offsetType(view.getScratch() ? Type(b.getIndexType()) : b.getI64Type()) {
  for (unsigned axis : {kRow, kColumn})
    std::tie(base[axis], constant[axis]) =
        splitOffConstant(b, place.position[axis]);
  auto [rowOffset, position] = locate(base);
  startsOnWord = isMultipleOf(position, word.count);
  baseOffset =
      b.add(rowOffset, b.mul(b.div(position, word.count), word.wordBits / 8));
}

std::pair<Value, Value> AddressGenerator::locate(Position at) const {
  auto getDigit = [&](const Digit &digit) {
    Value index = at[digit.axis];
    if (digit.isLeading())
      return b.zext(b.div(index, digit.step), offsetType);
    if (Residue::of(index, digit.step * digit.radix).largest < digit.step)
      return b.constant(offsetType, 0);
    return b.zext(b.rem(b.div(index, digit.step), digit.radix), offsetType);
  };
  Value position = b.constant(offsetType, 0);
  for (const Digit &digit : llvm::drop_begin(layout.digits)) {
    Term radix = digit.radix;
    if (digit.isLeading())
      radix = b.zext(b.ceilDiv(view.getSizes()[digit.axis], digit.step),
                     offsetType);
    position = b.add(b.mul(position, radix), getDigit(digit));
  }
  return {b.mul(getDigit(layout.digits.front()),
                b.zext(view.getStride(), offsetType)),
          position};
}

std::optional<AddressGenerator::Distance>
AddressGenerator::getDistance(Point point) const {
  if (!startsOnWord)
    return std::nullopt;
  for (unsigned axis : {kRow, kColumn})
    point[axis] += constant[axis];
  int64_t position = 0;
  for (const Digit &digit : layout.digits) {
    if (!addsWithoutCarry(base[digit.axis], point[digit.axis], digit.step))
      return std::nullopt;
    if (&digit == layout.digits.begin())
      continue;
    if (digit.isLeading() && position != 0)
      return std::nullopt; // Its radix, which multiplies `position`, is a size.
    position = position * digit.radix + digit.of(point);
  }
  return Distance{layout.digits.front().of(point),
                  word.bitOffset(position, view.getBits())};
}

std::pair<Value, int64_t>
AddressGenerator::getLinearOffset(Distance distance) const {
  int64_t bytes = distance[kColumn] / 8;
  if (std::optional<int64_t> stride = getConstantIntValue(view.getStride()))
    return {baseOffset, distance[kRow] * *stride + bytes};
  return {b.add(baseOffset,
                b.mul(b.zext(view.getStride(), offsetType), distance[kRow])),
          bytes};
}

Value AddressGenerator::applySwizzle(Value offset) const {
  Swizzle swizzle{static_cast<int64_t>(view.getSwizzle())};
  return b.bitXor(offset,
                  b.bitAnd(b.shr(offset, Swizzle::kShift), swizzle.getMask()));
}

Value AddressGenerator::getAddress(Distance distance) const {
  auto [varying, fixed] = getLinearOffset(distance);
  int64_t swizzled =
      fixed % Swizzle{static_cast<int64_t>(view.getSwizzle())}.getPeriod();
  Value start =
      b.advance(view.getData(), applySwizzle(b.add(varying, swizzled)));
  return b.advance(start, fixed - swizzled);
}

bool AddressGenerator::isAligned(Distance distance, int64_t bytes) const {
  auto [varying, fixed] = getLinearOffset(distance);
  return fixed % bytes == 0 && isMultipleOf(varying, bytes);
}

AddressGenerator::Element AddressGenerator::find(Point point) const {
  Position at;
  for (unsigned axis : {kRow, kColumn})
    at[axis] = b.add(base[axis], constant[axis] + point[axis]);
  auto [rowOffset, position] = locate(at);
  Value wordOffset =
      b.add(rowOffset, b.mul(b.div(position, word.count), word.wordBits / 8));
  Value bit = b.mul(b.rem(position, word.count), view.getBits());
  auto getByte = [&](Value bit) {
    return b.advance(view.getData(),
                     applySwizzle(b.add(wordOffset, b.div(bit, 8))));
  };
  return {getByte(bit), getByte(b.add(bit, view.getBits() - 1)), b.rem(bit, 8)};
}
