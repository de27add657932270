#include "TmaBoxes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

std::pair<int64_t, int64_t> nvidia::getBytesPerIndex(const Layout &storage,
                                                     unsigned elementBits) {
  Packing word = storage.packing.resolve(elementBits);
  int64_t bits = word.wordBits,
          indices = 8 * word.count * storage.digits[1].step;
  for (const Digit &digit : llvm::drop_begin(storage.digits, 2))
    bits *= digit.radix;
  int64_t common = std::gcd(bits, indices);
  return {bits / common, indices / common};
}

Layout nvidia::getPlainStageLayout(unsigned elementBits) {
  Layout layout = Layout::rowMajor();
  if (!llvm::isPowerOf2_32(elementBits))
    layout.packing = {1, 8};
  return layout;
}

std::optional<TmaBoxes> TmaBoxes::of(const Layout &storage,
                                     unsigned elementBits, Point shape) {
  // TMA's limits, and the widest row that tensor cores read without conflicts.
  constexpr int64_t kMostRows = 256, kAlignment = 128, kSwizzleBytes = 128;
  const Digit &down = storage.digits[0], &across = storage.digits[1];
  if (!down.isLeading() || !across.isLeading() ||
      shape[down.axis] % down.step != 0)
    return std::nullopt;

  auto [bytes, indices] = getBytesPerIndex(storage, elementBits);
  int64_t wordBytes = storage.packing.resolve(elementBits).wordBits / 8;
  int64_t rows = shape[down.axis] / down.step, whole = shape[across.axis];
  bool isPlain = storage.digits.size() == 2;
  bool hasWholeUnits = across.step * bytes % (kWideUnitBytes * indices) == 0;
  int64_t mostBytes = kMostUnits * (hasWholeUnits ? kWideUnitBytes : 1);
  int64_t span = whole;
  // The widest box that can be swizzled, if words do not straddle it.
  if (isPlain && kSwizzleBytes % wordBytes == 0 && whole % indices == 0)
    span = std::gcd(whole / indices * bytes, kSwizzleBytes) / bytes * indices;
  while (span % 2 == 0 &&
         span * bytes > (isPlain ? kSwizzleBytes : mostBytes) * indices)
    span /= 2;
  int64_t width = span * bytes / indices;
  if (span % across.step != 0 || span % indices != 0 ||
      width % wordBytes != 0 || width % Swizzle::kChunkBytes != 0 ||
      width > mostBytes || rows > kMostRows || rows * width % kAlignment != 0)
    return std::nullopt;

  TmaBoxes boxes{storage, {}, whole / span, rows, width};
  if (isPlain && llvm::isPowerOf2_64(width) && width > Swizzle::kChunkBytes &&
      width <= kSwizzleBytes && rows % 8 == 0)
    boxes.swizzle = {width};
  if (boxes.count > 1) {
    auto &digits = boxes.layout.digits;
    digits[1].radix = span / across.step;
    if (digits[1].radix == 1)
      digits.erase(digits.begin() + 1);
    digits.insert(digits.begin(), {across.axis, span});
  }
  return boxes;
}
