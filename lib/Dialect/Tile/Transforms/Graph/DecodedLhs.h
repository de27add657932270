// What the passes share that rewrite a matmul's activations ahead of it.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DECODEDLHS_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DECODEDLHS_H

#include "DecodedOperand.h"

namespace mlir::qgemm::tile {

/// The activations of some products, as the back end wants them.
struct DecodedLhs : DecodedOperand {
  /// Nothing if they stay as they are. The products must share their lhs.
  static std::optional<DecodedLhs> of(ArrayRef<MatmulOp> products,
                                      const Target &target);

  /// Whether the products would lose something that they are promised, with
  /// `lhs`: the exact sum of integers, up to its own limit on K, or their
  /// schedule.
  bool isWorse(const Operand &lhs, const Target &target) const;

  MatmulOp first;
  Workload work;
};

/// A product like `op`, but for its lhs and its destination.
MatmulOp multiplyLike(Emitter &b, MatmulOp op, const Operand &lhs, Value dest);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_GRAPH_DECODEDLHS_H
