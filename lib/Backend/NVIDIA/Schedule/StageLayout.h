// The buffers of a pipeline stage, as they follow from what a K loop loads. The
// scheduler and qnvidia-multibuffer both lay a stage out with this.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_STAGELAYOUT_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_STAGELAYOUT_H

#include "TmaBoxes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {

/// A load from an operand's data, or from a tensor of its scales or zero
/// points.
struct TileLoad {
  /// Loads with the same source may share a buffer.
  Value source;
  Type element;
  Layout layout;
  /// Null for data.
  BlockAttr block;
  int64_t height;
  IndexMap rows, columns;
  bool isWeights;
  /// Whether its first row is a multiple of the tile's height, which a group's
  /// need not be.
  bool startsOnTile;
  bool columnsInBounds;
};

/// How the tile's K of a load lies in a stage.
struct StageLayout {
  /// The positions of the loads that it serves. The first one's is copied.
  SmallVector<size_t> loads;
  TileBuffer buffer;
  /// Which of the pipeline's buffers that is.
  size_t bufferIndex = 0;
  /// The rows that are copied. Of a slice whose rows lie among others in
  /// storage, those others are copied too.
  IndexMap rows;
  /// If it is copied as bytes.
  std::optional<TmaBoxes> boxes;
  /// The rows and columns of the tile that share an entry of a buffer of
  /// scales.
  Point runs = {1, 1};
};

/// The buffers of one stage of a pipeline.
class StageBuffers {
public:
  /// The instruction gives each element `operandBits`.
  StageBuffers(const Schedule &schedule, int64_t operandBits)
      : schedule(schedule), operandBits(operandBits) {}

  /// Lays out loads that fill a stage together, with each side's data before
  /// its scales. Those of different calls take turns, and so share buffers.
  SmallVector<StageLayout, 0> add(ArrayRef<TileLoad> loads);

  int64_t countBytes() const;

private:
  struct Entry {
    bool operator==(const Entry &) const = default;

    size_t position;
    int64_t bytes;
    Swizzle swizzle;
  };

  const Schedule &schedule;
  int64_t operandBits;
  SmallVector<Entry> entries;
};

/// The bytes of one tile, with the padding that aligns the next one.
int64_t countStageBytes(const TileBuffer &buffer);

/// Whether `wgmma` and `ldmatrix` can read such storage, though it is M- or
/// N-major.
inline bool isReadTransposed(const Layout &storage, unsigned elementBits) {
  return elementBits == 16 && storage == Layout::rowMajor().transposed();
}

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_STAGELAYOUT_H
