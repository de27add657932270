// The descriptors and coordinates that TMA works with.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_TMA_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_TMA_H

#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {

/// Makes each of a kernel's descriptors once, on the host.
class TensorMaps {
public:
  /// For boxes of the rows `slice` of a row-major view. With `isLast`, the box
  /// stops where the last of them leaves the view.
  Value get(KernelOp kernel, ViewOp view, IndexMap slice, Point box,
            int64_t swizzle, bool isLast = false);

private:
  struct Entry {
    Operation *kernel;
    ViewOp view;
    std::array<int64_t, 6> numbers;
    Value map;
  };
  std::vector<Entry> entries;
};

/// How many rows a slice of a matrix has.
inline Value countRows(Emitter &b, Value rows, IndexMap slice) {
  return b.ceilDiv(b.sub(rows, slice.origin), slice.step);
}

/// From the fastest axis to the slowest, which in a stack is the group.
SmallVector<Value> getTmaCoordinates(Emitter &b, const ViewPosition &place);

/// Whether a view's rows stop where a group does, which only the kernel knows.
inline bool endsWithGroup(ViewOp view) {
  return view.getRows().getDefiningOp<FindGroupOp>();
}

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_TMA_H
