// The copy of one operand, or of one tensor of its scales or zero points, into
// a pipeline stage: the ops that fill its buffer, and the loads that then read
// it.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_OPERANDCOPY_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_OPERANDCOPY_H

#include "../Schedule/StageLayout.h"

namespace mlir::qgemm::tile::nvidia {

TileLoad describeLoad(LoadOp load);

class OperandCopy : StageLayout {
public:
  /// `layout` is one of those that were made for `all`. The first load that it
  /// serves is of the first step of a stage.
  OperandCopy(StageLayout layout, ArrayRef<LoadOp> all);

  const TileBuffer &getBuffer() const { return buffer; }
  size_t getBufferIndex() const { return bufferIndex; }
  LoadOp getFirstLoad() const { return first; }

  /// Emits the copies into `stage`.
  void fill(Emitter &b, Value stage) const;
  /// Replaces the loads by loads from `stage`.
  void serve(Emitter &b, Value stage) const;

private:
  void fillWithBoxes(Emitter &b, Value stage) const;
  LoadOp loadFromSource(Emitter &b) const;

  SmallVector<LoadOp> loadOps;
  mutable LoadOp first;
  bool isWeights;
  const Schedule &schedule;
};

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_OPERANDCOPY_H
