// The memory under a fragment, as runs that one instruction can move.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_FOOTPRINT_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_FOOTPRINT_H

#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"

namespace mlir::qgemm::tile {

/// Memory moves in units: elements, or bytes if those are narrower.
struct Footprint {
  /// Nothing if the distances between the elements are not fixed. With
  /// `wholeWords`, it includes the bytes of a word that hold no element.
  static std::optional<Footprint> of(const AddressGenerator &addresses,
                                     ViewOp view, ArrayRef<Point> points,
                                     bool wholeWords);

  struct Run {
    AddressGenerator::Distance start;
    int64_t firstUnit, units;
  };
  SmallVector<Run> runs;
  /// For each unit, its first element. The unit exists if that element does.
  SmallVector<Point> owners;
  /// For each element, the unit and the bit where it starts.
  SmallVector<int64_t> unitOf, shiftOf;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_FOOTPRINT_H
