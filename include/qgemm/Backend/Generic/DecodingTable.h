// An element of up to 4 bits has at most 16 values. Whatever arithmetic decodes
// it can be done on all of them at compile time, so that a back end's kernel
// looks the result up with one shuffle.

#ifndef QGEMM_BACKEND_GENERIC_DECODINGTABLE_H
#define QGEMM_BACKEND_GENERIC_DECODINGTABLE_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::generic {

struct DecodingTable {
  static constexpr int64_t kEntries = 16, kIndexBits = 4;

  /// Whether a mask, which is cheaper, is all that decoding takes.
  bool isMask() const;

  /// What was read, as integers.
  Value codes;
  /// The last value that depends only on those, and its bits for each code.
  Value value;
  SmallVector<int64_t> entries;
};

/// Replaces the value of each narrow read's table by what `lookUp` gives,
/// unless that is null.
void decodeByLookup(
    Operation *root,
    function_ref<Value(Emitter &, const DecodingTable &)> lookUp);

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_BACKEND_GENERIC_DECODINGTABLE_H
