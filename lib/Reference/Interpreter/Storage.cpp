// qgemm.unpack and qgemm.pack. Only the fields of a Layout are used, since its
// methods also serve the lowerings.

#include "Ops.h"

#include <vector>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static int64_t countValues(const Digit &digit, Point shape) {
  if (digit.radix != Digit::kUnbounded)
    return digit.radix;
  return (shape[digit.axis] + digit.step - 1) / digit.step;
}

Point reference::getStorageShape(const Layout &layout, Point shape,
                                 unsigned bits) {
  int64_t length = 1;
  for (const Digit &digit : llvm::drop_begin(layout.digits))
    length *= countValues(digit, shape);
  auto [count, wordBits] = layout.packing;
  if (count != 0)
    length = (length + count - 1) / count * (wordBits / 8);
  else if (bits < 8)
    length = ((length * bits) + 7) / 8;
  return {countValues(layout.digits.front(), shape), length};
}

/// What one index adds to the storage row, and to the position in that row.
static Point getOffset(const Layout &layout, Point shape, unsigned axis,
                       int64_t index) {
  Point offset = {0, 0};
  for (auto [place, digit] : llvm::enumerate(layout.digits)) {
    int64_t radix = countValues(digit, shape);
    int64_t value = digit.axis == axis ? index / digit.step % radix : 0;
    if (place == 0)
      offset[kRow] = value;
    else
      offset[kColumn] = (offset[kColumn] * radix) + value;
  }
  return offset;
}

/// Calls `visit(element, slot)`, where `slot` is a storage row and a position.
template <typename Visit>
static void forEachSlot(const Layout &layout, Point shape, const Tile &tile,
                        Visit visit) {
  std::vector<Point> across;
  for (int64_t c = tile.first[kColumn]; c < tile.end[kColumn]; ++c)
    across.push_back(getOffset(layout, shape, kColumn, c));
  for (int64_t r = tile.first[kRow]; r < tile.end[kRow]; ++r) {
    Point down = getOffset(layout, shape, kRow, r);
    int64_t c = tile.first[kColumn];
    for (Point offset : across)
      visit(Point{r, c++},
            Point{down[kRow] + offset[kRow], down[kColumn] + offset[kColumn]});
  }
}

static int64_t getFirstBit(Packing packing, unsigned bits, int64_t position) {
  if (packing.count == 0)
    return position * bits;
  return (position / packing.count * packing.wordBits) +
         (position % packing.count * bits);
}

static constexpr Point kTileShape = {64, 4096};

void reference::unpack(const Layout &layout, const Matrix &storage,
                       const Matrix &result) {
  unsigned bits = result.getElement().bits;
  auto read = [&](Point slot) {
    if (bits >= 8)
      return storage.getCode(slot[kRow], slot[kColumn]);
    int64_t bit = getFirstBit(layout.packing, bits, slot[kColumn]);
    Code window = storage.getCode(slot[kRow], bit / 8);
    if ((bit % 8) + bits > 8)
      window |= storage.getCode(slot[kRow], (bit / 8) + 1) << 8;
    return (window >> (bit % 8)) & ((Code{1} << bits) - 1);
  };
  forEachTile(result.getShape(), kTileShape, 5, [&](const Tile &tile) {
    forEachSlot(layout, result.getShape(), tile, [&](Point at, Point slot) {
      result.setCode(at[kRow], at[kColumn], read(slot));
    });
  });
}

void reference::pack(const Layout &layout, const Matrix &input,
                     const Matrix &result) {
  if (input.isEmpty())
    return;
  unsigned bits = input.getElement().bits;
  auto merge = [&](int64_t row, int64_t column, Code code) {
    result.setCode(row, column, result.getCode(row, column) | code);
  };
  auto write = [&](Point at, Point slot) {
    Code code = input.getCode(at[kRow], at[kColumn]);
    if (bits >= 8) {
      merge(slot[kRow], slot[kColumn], code);
      return;
    }
    int64_t bit = getFirstBit(layout.packing, bits, slot[kColumn]);
    Code window = code << (bit % 8);
    merge(slot[kRow], bit / 8, window & 0xFF);
    if (window > 0xFF)
      merge(slot[kRow], (bit / 8) + 1, window >> 8);
  };
  // One thread does it all, since any two elements may share a byte.
  auto [rows, columns] = input.getShape();
  for (int64_t first = 0; first < columns; first += kTileShape[kColumn]) {
    int64_t end = std::min(first + kTileShape[kColumn], columns);
    forEachSlot(layout, {rows, columns}, {{0, first}, {rows, end}}, write);
  }
}
