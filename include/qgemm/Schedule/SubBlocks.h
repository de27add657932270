// Weights whose blocks are divided into sub-blocks, each with an integer scale.

#ifndef QGEMM_SCHEDULE_SUBBLOCKS_H
#define QGEMM_SCHEDULE_SUBBLOCKS_H

#include "qgemm/Schedule/Product.h"

namespace mlir::qgemm {

/// A product of bytes can multiply each sub-block's sum by its integer, and
/// convert to f32 only where a scale of another type changes.
struct SubBlocks {
  /// Nothing unless the weights have one such level, and a step can take
  /// several of its entries.
  static std::optional<SubBlocks> of(const Product &product);

  /// The columns of a sub-block, and those of a K step.
  int64_t length, step;
};

bool isIntegerLevel(const Grid &level);

/// The columns that each of the activations' row sums covers, or 0 for all.
inline int64_t getRowSumLength(const Product &product) {
  std::optional<SubBlocks> subBlocks = SubBlocks::of(product);
  return subBlocks ? subBlocks->length : product.getByteRun();
}

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_SUBBLOCKS_H
