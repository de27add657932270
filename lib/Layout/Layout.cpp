#include "qgemm/Layout/Layout.h"

#include "qgemm/Support/Limits.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir::qgemm;

int64_t Digit::of(Point point) const {
  int64_t quotient = point[axis] / step;
  return isLeading() ? quotient : quotient % radix;
}

Packing Packing::resolve(unsigned elementBits) const {
  if (!isDense())
    return *this;
  int64_t bits = std::lcm<int64_t>(elementBits, 8);
  return {bits / elementBits, bits};
}

int64_t Packing::bitOffset(int64_t position, unsigned elementBits) const {
  Packing word = resolve(elementBits);
  return position / word.count * word.wordBits +
         position % word.count * elementBits;
}

int64_t Packing::countBytes(int64_t elements, unsigned elementBits) const {
  if (isDense())
    return llvm::divideCeilSigned(elements * elementBits, 8);
  return llvm::divideCeilSigned(elements, count) * (wordBits / 8);
}

Layout Layout::rectangle(Point shape) { return rowMajor().clip(shape); }

std::optional<std::string> Layout::whyNotStorage() const {
  for (unsigned axis : {kRow, kColumn}) {
    std::string name = axis == kRow ? "the row index" : "the column index";
    auto own = llvm::filter_to_vector(
        digits, [&](const Digit &digit) { return digit.axis == axis; });
    llvm::sort(own,
               [](const Digit &a, const Digit &b) { return a.step < b.step; });
    if (own.empty() || !own.back().isLeading())
      return name + " has no leading digit (one without `mod`)";
    int64_t covered = 1;
    for (const Digit &digit : own) {
      if (digit.step != covered || (digit.isLeading() && &digit != &own.back()))
        return "the digits of " + name + " overlap or leave a gap at " +
               std::to_string(covered);
      if (!digit.isLeading() &&
          (digit.radix < 2 || digit.radix > kMaxGranule / covered))
        return "the radices of " + name +
               " must be at least 2, with a product of at most 2^20";
      covered *= digit.radix;
    }
  }
  if (!packing.isDense() &&
      (packing.count < 1 || packing.wordBits < 8 || packing.wordBits > 64 ||
       packing.wordBits % 8 != 0 || packing.count > packing.wordBits))
    return "a word must be 8 to 64 bits in whole bytes, and hold at least one "
           "element";
  return std::nullopt;
}

int64_t Layout::getGranule(unsigned axis) const {
  for (const Digit &digit : digits)
    if (digit.axis == axis && digit.isLeading())
      return digit.step;
  return 1;
}

int64_t Layout::getRadix(const Digit &digit, Point shape) {
  return digit.isLeading()
             ? llvm::divideCeilSigned(shape[digit.axis], digit.step)
             : digit.radix;
}

Point Layout::getStorageShape(Point shape) const {
  int64_t length = 1;
  for (const Digit &digit : llvm::drop_begin(digits))
    length *= getRadix(digit, shape);
  return {getRadix(digits.front(), shape), length};
}

Point Layout::locate(Point point, Point shape) const {
  int64_t position = 0;
  for (const Digit &digit : llvm::drop_begin(digits))
    position = position * getRadix(digit, shape) + digit.of(point);
  return {digits.front().of(point), position};
}

Layout Layout::clip(Point shape) const {
  Layout fragment;
  for (Digit digit : digits) {
    int64_t needed = llvm::divideCeilSigned(shape[digit.axis], digit.step);
    digit.radix = digit.isLeading() ? needed : std::min(digit.radix, needed);
    if (digit.radix > 1)
      fragment.digits.push_back(digit);
  }
  return fragment;
}

int64_t Layout::size() const {
  int64_t count = 1;
  for (const Digit &digit : digits)
    count *= digit.radix;
  return count;
}

Point Layout::at(int64_t index) const {
  Point point = {0, 0};
  for (const Digit &digit : llvm::reverse(digits)) {
    point[digit.axis] += index % digit.radix * digit.step;
    index /= digit.radix;
  }
  return point;
}

llvm::SmallVector<Point> Layout::getPoints() const {
  llvm::SmallVector<Point> points;
  for (int64_t index = 0, count = size(); index < count; ++index)
    points.push_back(at(index));
  return points;
}

Point Layout::getSpan() const {
  Point last = at(size() - 1);
  return {last[kRow] + 1, last[kColumn] + 1};
}

Layout Layout::without(unsigned axis) const {
  Layout fragment = *this;
  llvm::erase_if(fragment.digits,
                 [&](const Digit &digit) { return digit.axis == axis; });
  return fragment;
}

Layout Layout::transposed() const {
  Layout flipped = *this;
  for (Digit &digit : flipped.digits)
    digit.axis = 1 - digit.axis;
  return flipped;
}

std::string Layout::str() const {
  auto spell = [](const Digit &digit) {
    std::string text = digit.axis == kRow ? "r" : "c";
    if (digit.step != 1)
      text += "/" + std::to_string(digit.step);
    if (!digit.isLeading())
      text += " mod " + std::to_string(digit.radix);
    return text;
  };
  return "[" + llvm::join(llvm::map_to_vector(digits, spell), ", ") + "]";
}

llvm::hash_code mlir::qgemm::hash_value(const Layout &layout) {
  llvm::hash_code code =
      llvm::hash_combine(layout.packing.count, layout.packing.wordBits);
  for (const Digit &digit : layout.digits)
    code = llvm::hash_combine(code, digit.axis, digit.step, digit.radix);
  return code;
}
