#include "qgemm/Schedule/Elementwise.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Twine.h"

#include <numeric>

using namespace mlir::qgemm;
using llvm::ArrayRef;

static std::optional<Point> findRun(const Layout &layout, unsigned elementBits,
                                    int64_t elements) {
  constexpr int64_t kLongestRun = 512;
  int64_t word = layout.packing.resolve(elementBits).count;
  Point span = {1, 1};
  int64_t count = 1;
  ArrayRef<Digit> along = ArrayRef(layout.digits).drop_front();
  for (const Digit &digit : llvm::reverse(along)) {
    int64_t needed = word / std::gcd(word, count);
    bool leavesGap = digit.step != span[digit.axis];
    if (needed == 1 && (count >= elements || leavesGap))
      break;
    int64_t wanted = needed * llvm::bit_floor<uint64_t>(std::max<int64_t>(
                                  1, elements / (count * needed)));
    int64_t taken = wanted;
    if (!digit.isLeading())
      taken =
          digit.radix % needed ? digit.radix : std::gcd(wanted, digit.radix);
    else if (word > 1 && &digit != along.begin())
      return std::nullopt; // Where bytes start would depend on a size.
    count *= taken;
    span[digit.axis] = std::max(span[digit.axis], digit.step * taken);
    if (taken != digit.radix)
      break;
  }
  if (span[kRow] * span[kColumn] > kLongestRun)
    return std::nullopt;
  return span;
}

llvm::Expected<Point> mlir::qgemm::findStorageRun(const Layout &layout,
                                                  unsigned elementBits,
                                                  int64_t elements) {
  if (std::optional<Point> run = findRun(layout, elementBits, elements))
    return *run;
  return llvm::createStringError(
      "cannot write the layout " + layout.str() +
      ": the elements of a byte must be neighbours, in digits of a fixed "
      "radix");
}

Point mlir::qgemm::getElementwiseTile(const Layout &layout, Point vector,
                                      Point vectors) {
  if (layout.digits[1].axis == kRow)
    std::swap(vectors[kRow], vectors[kColumn]);
  return {vectors[kRow] * vector[kRow], vectors[kColumn] * vector[kColumn]};
}
