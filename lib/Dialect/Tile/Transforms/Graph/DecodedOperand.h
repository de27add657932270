// What the passes share that decode a side of a matmul ahead of it.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DECODEDOPERAND_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DECODEDOPERAND_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile {

struct DecodedOperand {
  DecodedOperand(const Operand &side, const DecodedForm &form);

  /// `applied`, as a tensor of that element.
  Value dequantize(Emitter &b, Type element) const;
  /// The same in the form that was asked for.
  Value decode(Emitter &b) const;

  DecodedForm form;
  /// The data with what goes into decoding, and with what the product keeps.
  Operand applied, left;
};

/// An f32 tensor with the rows of `like`, and by default with its columns too.
Value fill(Emitter &b, Value like, double number,
           std::optional<int64_t> columns = {});

/// A tensor, to or from f32.
Value convert(Emitter &b, Value tensor, Type element);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DECODEDOPERAND_H
