// What is copied to shared memory for the loads of one matrix in a K loop, and
// how those loads then read it.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_TRANSFER_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_TRANSFER_H

#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Schedule/Slots.h"

namespace mlir::qgemm::tile {

/// On a copy into a ring: it is of the weights or of their grids.
inline constexpr StringLiteral kWeightsAttr = "weights";
/// On one too: its rows that are out of bounds only make results that are, so
/// they need not be zeros.
inline constexpr StringLiteral kLooseRowsAttr = "loose_rows";

class Transfer {
public:
  /// `load` is of the first step of a stage.
  /// With `sharesRows`, the data of this grid is stored in an order that mixes
  /// the rows of a slice with others.
  Transfer(LoadOp load, bool isWeights, bool sharesRows);

  /// Takes on another load, if what is copied serves it too.
  bool tryToServe(LoadOp load);

  const Scratch &getBuffer() const { return buffer; }
  ArrayRef<LoadOp> getLoads() const { return loads; }

  /// Emits the copies into `slot`.
  void fill(Emitter &b, Value slot) const;
  /// Replaces the loads by loads from `slot`.
  void serve(Emitter &b, Value slot) const;

  bool isWeights;

private:
  void takeWholeRows();
  void planGrid(bool sharesRows);
  void planData();
  void fillWithBoxes(Emitter &b, Value slot) const;
  LoadOp loadFromSource(Emitter &b) const;

  SmallVector<LoadOp> loads;
  mutable LoadOp first;
  Schedule schedule;
  Scratch buffer;
  /// The rows that are copied. Of a slice whose rows lie among others in
  /// storage, those others are copied too.
  IndexMap rows;
  std::optional<Boxes> boxes;
  /// The rows and columns of the tile that share an entry of a grid's buffer.
  Point runs = {1, 1};
};

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GPU_TRANSFER_H
