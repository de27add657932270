// Sees tensors of any rank and order as the matrices that our ops take.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_MATRICES_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_MATRICES_H

#include "Access.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::raising {

/// The two axes of a product that are a matrix's rows and columns.
struct Plane {
  std::array<unsigned, 2> axes;
  /// Either may be dynamic.
  Point sizes;
};

/// A tensor that holds one entry for each block of a plane.
class Arrangement {
public:
  /// Nothing unless `place` is read block by block.
  static std::optional<Arrangement> find(const Place &place, Plane plane);

  /// Whether every block is one element.
  bool isFull() const;
  /// Emits the reshapes and transposes that make it a grid.
  Value buildMatrix(Emitter &b) const;

  Value value;
  /// As in BlockAttr.
  Point block = {0, 0};

private:
  /// A digit, as a dimension of its own. Unit dimensions have none.
  struct Piece {
    int64_t dim, size;
    std::optional<Digit> digit;
  };

  LogicalResult addPieces(int64_t dim, int64_t size, const Index &index);
  LogicalResult findBlock(unsigned side);
  bool holds(const Piece &piece, unsigned side) const;
  Value expandToPieces(Emitter &b) const;

  Plane plane;
  SmallVector<Piece, 4> pieces;
};

/// The matrix whose rows are the first `rowRank` dimensions of `tensor`.
Value toMatrix(Emitter &b, Value tensor, int64_t rowRank);
/// The inverse, to a tensor of `type`, whose sizes are `sizes`.
Value fromMatrix(Emitter &b, Value matrix, RankedTensorType type,
                 int64_t rowRank, ArrayRef<OpFoldResult> sizes);

/// A matrix of zeros, with the rows of `lhs` and a column for each row of
/// `rhs`.
Value makeZeros(Emitter &b, Type element, Value lhs, Value rhs);

/// A `linalg.generic` that applies `body` to each element.
Value mapElements(Emitter &b, Value tensor, Type element,
                  function_ref<Value(Value)> body);
/// Between float types, or between one and signed integers.
Value convertElements(Emitter &b, Value tensor, Type element);

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_MATRICES_H
