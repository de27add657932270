// The copy of one operand, or of one tensor of its scales or zero points, into
// a pipeline stage: its layout in shared memory, the ops that fill it, and the
// loads that then read it.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_OPERANDCOPY_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_OPERANDCOPY_H

#include "../Schedule/TmaBoxes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {

class OperandCopy {
public:
  /// `load` is of the first step of a stage. With `sharesRows`, the data that
  /// these scales belong to is stored in an order that mixes the rows of a
  /// slice with others.
  OperandCopy(LoadOp load, bool sharesRows);

  /// Takes on another load, if what is copied serves it too.
  bool tryToServe(LoadOp load);

  const TileBuffer &getBuffer() const { return buffer; }
  ArrayRef<LoadOp> getLoads() const { return loads; }

  /// Emits the copies into `stage`.
  void fill(Emitter &b, Value stage) const;
  /// Replaces the loads by loads from `stage`.
  void serve(Emitter &b, Value stage) const;

private:
  void takeWholeRows();
  void planScales(bool sharesRows);
  void planScaleChunks();
  void planTcgen05Data();
  void planData();
  void fillWithBoxes(Emitter &b, Value stage) const;
  LoadOp loadFromSource(Emitter &b) const;

  bool isWeights;
  SmallVector<LoadOp> loads;
  mutable LoadOp first;
  const Schedule &schedule;
  TileBuffer buffer;
  /// The rows that are copied. Of a slice whose rows lie among others in
  /// storage, those others are copied too.
  IndexMap rows;
  std::optional<TmaBoxes> boxes;
  /// The rows and columns of the tile that share an entry of a buffer of
  /// scales.
  Point runs = {1, 1};
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_OPERANDCOPY_H
