// qgemm.unpack and qgemm.pack as gathers.

#include "Decompose.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::decomposition;

namespace {
/// A layout, applied to a matrix whose sizes are values. A slot is a row of
/// storage, and a position in that row that counts elements.
struct Placement {
  Placement(Emitter &b, Layout layout, Indices sizes, unsigned bits);

  Indices getStorageSizes() const;
  Indices findSlot(Indices position) const;
  /// The element's bits as an integer, which is 0 in padding.
  Value readSlot(Value matrix, Indices slot) const;

  Emitter &b;
  Layout layout;
  Indices sizes;
  unsigned bits;
  Packing word;
  SmallVector<Value> radices;
  /// The elements in a row of storage.
  Value length;
};
} // namespace

Placement::Placement(Emitter &b, Layout layout, Indices sizes, unsigned bits)
    : b(b), layout(std::move(layout)), sizes(sizes), bits(bits),
      word(this->layout.packing.resolve(bits)), length(b.index(1)) {
  for (const Digit &digit : this->layout.digits)
    radices.push_back(digit.isLeading()
                          ? b.ceilDiv(sizes[digit.axis], digit.step)
                          : b.index(digit.radix));
  for (Value radix : llvm::drop_begin(radices))
    length = b.mul(length, radix);
}

Indices Placement::getStorageSizes() const {
  if (bits >= 8)
    return {radices.front(), length};
  if (layout.packing.isDense())
    return {radices.front(), b.ceilDiv(b.mul(length, bits), 8)};
  return {radices.front(),
          b.mul(b.ceilDiv(length, word.count), word.wordBits / 8)};
}

Indices Placement::findSlot(Indices position) const {
  Indices slot = {nullptr, b.index(0)};
  for (auto [digit, radix] : llvm::zip_equal(layout.digits, radices)) {
    Value value = b.div(position[digit.axis], digit.step);
    if (!digit.isLeading())
      value = b.rem(value, radix);
    if (!slot[kRow])
      slot[kRow] = value;
    else
      slot[kColumn] = b.add(b.mul(slot[kColumn], radix), value);
  }
  return slot;
}

Value Placement::readSlot(Value matrix, Indices slot) const {
  Indices position = {b.index(0), b.index(0)};
  auto addDigit = [&](const Digit &digit, Value value) {
    position[digit.axis] =
        b.add(position[digit.axis], b.mul(value, digit.step));
  };
  addDigit(layout.digits.front(), slot[kRow]);
  Value rest = slot[kColumn];
  for (size_t place = radices.size() - 1; place > 0; --place) {
    // An empty matrix has no slots, but folding would still divide by its zero.
    Value radix = b.max(radices[place], 1);
    addDigit(layout.digits[place], b.rem(rest, radix));
    rest = b.div(rest, radix);
  }
  Value isInside = b.eq(rest, 0);
  for (unsigned axis : {kRow, kColumn})
    isInside = b.bitAnd(isInside, b.lt(position[axis], sizes[axis]));
  for (Value &index : position)
    index = b.select(isInside, index, 0);
  Value element = b.make<tensor::ExtractOp>(matrix, position);
  return b.select(isInside, b.bitcast(element, b.getIntegerType(bits)), 0);
}

/// The bits of an element under 8 bits wide.
static Value readPacked(Emitter &b, const Placement &placement, Value storage,
                        Indices slot) {
  auto [count, wordBits] = placement.word;
  unsigned bits = placement.bits;
  Value start = b.mul(b.div(slot[kColumn], count), wordBits);
  Value first = b.add(start, b.mul(b.rem(slot[kColumn], count), bits));
  Type i16 = b.getI16Type();
  auto readByteAt = [&](Value bit) {
    Indices index = {slot[kRow], b.div(bit, 8)};
    return b.zext(b.make<tensor::ExtractOp>(storage, index), i16);
  };
  Value window = readByteAt(first);
  // Where the last bit is in the same byte, the copy above it is cut off.
  if (8 % bits != 0)
    window = b.bitOr(window, b.shl(readByteAt(b.add(first, bits - 1)), 8));
  return b.zext(b.shr(window, b.zext(b.rem(first, 8), i16)),
                b.getIntegerType(bits));
}

Value decomposition::decompose(Emitter &b, UnpackOp op) {
  RankedTensorType type = op.getType();
  Indices sizes;
  unsigned next = 0;
  for (unsigned axis : {kRow, kColumn})
    sizes[axis] = type.isDynamicDim(axis) ? op.getSizes()[next++]
                                          : b.index(type.getDimSize(axis));
  Placement placement(b, op.getStorageLayout(), sizes, getElementBits(type));
  return generate(b, type, sizes, {}, [&](Indices position, ValueRange) {
    Indices slot = placement.findSlot(position);
    Value code = placement.bits < 8
                     ? readPacked(b, placement, op.getStorage(), slot)
                     : b.make<tensor::ExtractOp>(op.getStorage(), slot);
    return b.bitcast(code, type.getElementType());
  });
}

/// One byte of elements under 8 bits wide, cut from the word that holds it.
static Value gatherByte(Emitter &b, const Placement &placement, Value matrix,
                        Indices byte) {
  auto [count, wordBits] = placement.word;
  Type type = b.getIntegerType(wordBits);
  Value first = b.mul(b.div(byte[kColumn], wordBits / 8), count);
  Value word = b.constant(type, 0);
  for (int64_t i = 0; i < count; ++i) {
    Value code = placement.readSlot(matrix, {byte[kRow], b.add(first, i)});
    word = b.bitOr(word, b.shl(b.zext(code, type), i * placement.bits));
  }
  Value shift = b.mul(b.rem(byte[kColumn], wordBits / 8), 8);
  return b.zext(b.shr(word, b.zext(shift, type)), b.getI8Type());
}

Value decomposition::decompose(Emitter &b, PackOp op) {
  Value matrix = op.getInput();
  Placement placement(b, op.getStorageLayout(), getSizes(b, matrix),
                      getElementBits(matrix.getType()));
  return generate(b, op.getType(), placement.getStorageSizes(), {},
                  [&](Indices index, ValueRange) {
                    if (placement.bits < 8)
                      return gatherByte(b, placement, matrix, index);
                    return b.bitcast(placement.readSlot(matrix, index),
                                     op.getType().getElementType());
                  });
}
