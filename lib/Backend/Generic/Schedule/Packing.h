// How prepacked weights are laid out for a CPU: in panels of rows, as in BLIS.

#ifndef QGEMM_LIB_BACKEND_GENERIC_SCHEDULE_PACKING_H
#define QGEMM_LIB_BACKEND_GENERIC_SCHEDULE_PACKING_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::generic {

/// The bits of a CPU's lane, which holds one column of the result.
inline constexpr int64_t kWordBits = 32;

/// The vectors across a panel of prepacked weights.
inline constexpr int64_t kPanelVectors = 4;

/// The columns that an instruction takes from each lane of a vector of weights.
/// One with a longer K takes several vectors.
int64_t getLaneK(const InstructionInfo &info);

/// Panels of `rows` rows, in which each row has a word to a lane. An
/// instruction takes `k` values from the word, and the values of its steps
/// are interleaved, so that one shift and one mask give a step's operand.
Layout getPanelLayout(int64_t rows, int64_t k, unsigned elementBits);

/// The rows of a panel, or 0 if `layout` does not run along K in panels.
int64_t getPanelRows(const Layout &layout);

/// The order of the columns in a word, if each row of `layout` is whole words.
/// Three bytes of FP6 count as a word of four.
std::optional<Layout> getWordOrder(const Layout &layout, unsigned elementBits);

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_SCHEDULE_PACKING_H
