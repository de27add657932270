// A linalg op that sums products, with its loops sorted into M, N and K.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_CONTRACTION_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_CONTRACTION_H

#include "Matrices.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qgemm::raising {

struct Contraction {
  /// Nothing unless `op` adds up products of two inputs. The loops that both
  /// of them follow are part of M, or with `isBatched` the batch.
  static std::optional<Contraction> match(linalg::LinalgOp op,
                                          bool isBatched = false);

  Plane getPlane(unsigned rows, unsigned columns) const {
    return {{rows, columns, kBatch},
            {sizes[rows], sizes[columns], sizes[kBatch]}};
  }

  linalg::LinalgOp op;
  /// What the body multiplies: a term for each side, and any others.
  Place lhs, rhs;
  SmallVector<Place, 0> scales;
  /// Set if the loops do not make a matmul. What follows is then unset.
  StringRef whyNotMatmul;

  Access resultAccess;
  /// How many of the result's dimensions make up the batch, and how many M.
  int64_t batchRank = 0, rowRank = 0;
  /// M, N, K and the batch.
  std::array<int64_t, 4> sizes = {1, 1, 1, 1};
};

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_CONTRACTION_H
