// Addresses in a view, around one position.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_ADDRESSGENERATOR_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_ADDRESSGENERATOR_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// Finds one address at run time, and the others at fixed distances from it.
class AddressGenerator {
public:
  /// Rows of storage and bits within a row.
  using Distance = Point;

  AddressGenerator(Emitter &b, const ViewPosition &place);

  /// How far an element near the position is from the common address, if that
  /// is the same wherever the position may be.
  std::optional<Distance> getDistance(Point point) const;
  /// The byte at a distance.
  Value getAddress(Distance distance) const;
  /// The same without the view's swizzle, as the bytes from its start.
  std::pair<Value, int64_t> getLinearOffset(Distance distance) const;
  /// Whether that byte's offset in the view must be a multiple of `bytes`.
  bool isAligned(Distance distance, int64_t bytes) const;

  /// The first and the last byte of any element, and its shift in the first.
  struct Element {
    Value first, last, shift;
  };
  Element find(Point point) const;

private:
  /// The bytes before the row of storage, and the elements before `at` in it.
  std::pair<Value, Value> locate(Position at) const;
  Value applySwizzle(Value offset) const;

  Emitter &b;
  mutable ViewOp view;
  Layout layout;
  Packing word;
  Type offsetType;
  Position base;
  Point constant = {0, 0};
  Value baseOffset;
  bool startsOnWord;
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_ADDRESSGENERATOR_H
