// How a tile of an operand is cut into TMA boxes, which also gives its layout
// in shared memory.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TMABOXES_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TMABOXES_H

#include "qgemm/Layout/Layout.h"

#include <optional>

namespace mlir::qgemm::tile::nvidia {

/// A tile that is a rectangle of its matrix's storage, and so can be copied as
/// bytes. That rectangle is cut into `count` boxes, side by side.
struct TmaBoxes {
  /// A row of a TMA box has at most this many units. A wide box has wide ones,
  /// and so needs a layout whose rows hold a whole number of those.
  static constexpr int64_t kMostUnits = 256, kWideUnitBytes = 8;

  /// Nothing if tiles of `shape` are not such rectangles.
  static std::optional<TmaBoxes> of(const Layout &storage, unsigned elementBits,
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
Layout getPlainStageLayout(unsigned elementBits);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_TMABOXES_H
