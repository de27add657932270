// How a tile of an operand lies in shared memory.

#ifndef QGEMM_SCHEDULE_SLOTS_H
#define QGEMM_SCHEDULE_SLOTS_H

#include "qgemm/Layout/Layout.h"

#include <optional>

namespace mlir::qgemm {

/// A tile that is a rectangle of its matrix's storage, and so can be copied as
/// bytes. That rectangle is cut into `count` boxes, side by side.
struct Boxes {
  /// A row of a TMA box has at most this many units. A wide box has wide ones,
  /// and so needs a layout whose rows hold a whole number of those.
  static constexpr int64_t kMostUnits = 256, kWideUnitBytes = 8;

  /// Nothing if tiles of `shape` are not such rectangles.
  static std::optional<Boxes> of(const Layout &storage, unsigned elementBits,
                                 Point shape);

  /// The order of the tile's elements once the boxes are stacked.
  Layout layout;
  Swizzle swizzle;
  int64_t count, rows, bytes;
};

/// The bytes of storage's row for each index of the axis that runs along it, as
/// a fraction. The layout must start with its two leading digits.
std::pair<int64_t, int64_t> getBytesPerIndex(const Layout &storage,
                                             unsigned elementBits);

/// The row-major layout that takes a tile of any other, element by element.
Layout getPlainSlotLayout(unsigned elementBits);

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_SLOTS_H
