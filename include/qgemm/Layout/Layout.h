// Orders of matrix elements, written as mixed-radix digits.
//
// Split a row index r and a column index c into digits, list the digits from
// the slowest to the fastest, and read the list as one number. `[r, c]` is
// row-major. `[r/32, c, r mod 32]` is panels of 32 rows, each stored column by
// column. The same notation says which elements a vector holds, as in
// `[c/8 mod 4, r/8 mod 2, c mod 2]`, and which thread holds them. Radices need
// not be powers of two.

#ifndef QGEMM_LAYOUT_LAYOUT_H
#define QGEMM_LAYOUT_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace mlir::qgemm {

/// The axes of a matrix, as indices into a Point.
inline constexpr unsigned kRow = 0, kColumn = 1;

/// A position or a shape.
using Point = std::array<int64_t, 2>;

/// The digit `(index[axis] div step) mod radix`.
struct Digit {
  /// The radix of an axis's leading digit, which counts as far as it must.
  static constexpr int64_t kUnbounded = 0;

  bool isLeading() const { return radix == kUnbounded; }
  int64_t of(Point point) const;
  bool operator==(const Digit &) const = default;

  unsigned axis;
  int64_t step = 1;
  int64_t radix = kUnbounded;
};

/// `count` elements in the low bits of each word. Dense if `count` is 0.
struct Packing {
  bool isDense() const { return count == 0; }
  /// The same rule with a dense one spelled out, as 4 per 24 for 6 bits.
  Packing resolve(unsigned elementBits) const;
  /// Where the element at `position` starts, in bits.
  int64_t bitOffset(int64_t position, unsigned elementBits) const;
  /// The bytes that `elements` elements take.
  int64_t countBytes(int64_t elements, unsigned elementBits) const;
  bool operator==(const Packing &) const = default;

  int64_t count = 0;
  int64_t wordBits = 0;
};

/// Spreads the 16-byte chunks of `width`-byte rows over the banks of shared
/// memory, by XOR with the row number. A width of 0 leaves them in place.
struct Swizzle {
  static constexpr int64_t kChunkBytes = 16;
  /// How far right an offset is shifted before it is XORed into itself.
  static constexpr int64_t kShift = 3;

  /// The bits of an offset that change.
  int64_t getMask() const { return width ? width - kChunkBytes : 0; }
  /// Adding a multiple of this commutes with the swizzle.
  int64_t getPeriod() const { return width ? width << kShift : 1; }
  int64_t apply(int64_t offset) const {
    return offset ^ ((offset >> kShift) & getMask());
  }
  bool operator==(const Swizzle &) const = default;

  int64_t width = 0;
};

/// An order of elements. Storage has a leading digit on each axis. A fragment
/// (what a vector or a group of threads holds) has none, and may have gaps.
struct Layout {
  static Layout rowMajor() { return {{{kRow}, {kColumn}}}; }
  /// The fragment that covers `shape` row by row.
  static Layout rectangle(Point shape);

  /// Why this does not place every element of a matrix once, if it does not.
  std::optional<std::string> whyNotStorage() const;
  /// The multiple that storage pads `axis` to.
  int64_t getGranule(unsigned axis) const;
  /// The digit's radix in a matrix of the given shape.
  static int64_t getRadix(const Digit &digit, Point shape);
  /// The rows of storage, and the elements in each.
  Point getStorageShape(Point shape) const;
  /// The row of storage that holds `point`, and its position in that row.
  Point locate(Point point, Point shape) const;
  /// The fragment that covers `shape` in this storage's order.
  Layout clip(Point shape) const;

  /// The number of elements in a fragment.
  int64_t size() const;
  /// Where a fragment's element is, from the fragment's corner.
  Point at(int64_t index) const;
  llvm::SmallVector<Point> getPoints() const;
  /// The rectangle that a fragment reaches over.
  Point getSpan() const;
  /// A fragment without the digits of `axis`.
  Layout without(unsigned axis) const;
  /// With rows and columns exchanged.
  Layout transposed() const;

  /// As `[r/32, c, r mod 32]`.
  std::string str() const;
  bool operator==(const Layout &) const = default;

  llvm::SmallVector<Digit, 4> digits;
  Packing packing;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM's hashing looks for it.
llvm::hash_code hash_value(const Layout &layout);

} // namespace mlir::qgemm

#endif // QGEMM_LAYOUT_LAYOUT_H
