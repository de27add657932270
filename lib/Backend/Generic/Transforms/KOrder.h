// The order in which a CPU's instruction visits K, which packed buffers must
// agree with.

#ifndef QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_KORDER_H
#define QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_KORDER_H

#include "../IR/Dialect.h"
#include "../Schedule/Heuristics.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::generic {

/// The words of a 128-bit lane, within which shuffles are cheapest.
inline constexpr int64_t kWordsPerChunk = 4;

/// A step may take any columns, so long as both operands give it the same. It
/// takes those that one shift and one mask bring out of the weights' words.
struct KOrder {
  static KOrder of(DotOp dot);

  /// The columns after which the pattern repeats.
  int64_t getPeriod() const { return k * stride; }
  int64_t getFirstColumn(int64_t step) const {
    return step / stride * getPeriod() + step % stride;
  }
  /// What a step takes of `rows` rows.
  Layout getFragment(int64_t rows) const;
  /// Storage in which each step's fragment of `rows` rows lies together.
  Layout getStorage(int64_t rows) const;

  /// A step takes `k` columns that are `stride` apart.
  int64_t k, stride;
  /// The columns of weights that are best read at once: a word from a panel,
  /// and several from a row.
  int64_t perRead;
};

/// The load of an operand's data, and not of its scales or zero points.
LoadOp findData(Value operand);

/// A dot's weights, without the scales of their sub-blocks.
Value getWeights(DotOp dot);

/// Whether the weights widen through 16 bits, so that two vectors of them cost
/// little more than one. They must be contiguous down each column.
bool decodesInPairs(DotOp dot);

/// The columns of an iteration over sub-blocks, which takes whole words of high
/// bits.
int64_t getSubBlockIterationK(Value scales);

/// No loop over a dot's operands goes further along K at once than this.
int64_t getKGranule(DotOp dot);

inline bool usesLookupTable(Operation *op) {
  return getSchedule(op).uses<TableAttr>();
}

/// The K loops of a CPU's products.
SmallVector<scf::ForOp> collectProductLoops(Operation *root);

/// Whether `loop` multiplies and writes nothing, so that each part of its
/// accumulators can go through all of its steps in registers.
bool staysInRegisters(scf::ForOp loop);

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_TRANSFORMS_KORDER_H
