// Sees tensors of any rank and order as the matrices that our ops take.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_MATRICES_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_MATRICES_H

#include "Access.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::raising {

/// The number of a plane's third side, after kRow and kColumn.
inline constexpr unsigned kStack = 2;

/// The axes of a product that are a matrix's rows and columns, and the one that
/// counts such matrices.
struct Plane {
  std::array<unsigned, 3> axes;
  /// Any may be dynamic.
  std::array<int64_t, 3> sizes;
};

/// A tensor that holds one entry for each block of a plane.
class Arrangement {
public:
  /// Nothing unless `form` is read block by block.
  static std::optional<Arrangement> find(const Form &form, Plane plane);

  /// Whether every block is one element.
  bool isFull() const;
  /// Whether it has a matrix for each entry of a batch.
  bool isStacked() const { return block[kStack] != 0; }
  /// Whether its matrix has more entries than the plane, and must be cut.
  bool isPadded() const { return used[kRow] || used[kColumn]; }
  /// Emits the slices, reshapes and transposes that make it a grid, or a stack
  /// of grids.
  Value buildMatrix(Emitter &b) const;

  Value value;
  /// The type of the entries, which may be bit fields of the value's elements.
  Type element;
  /// As in BlockAttr.
  std::array<int64_t, 3> block = {0, 0, 0};

private:
  /// A digit, as a dimension of its own. Unit dimensions have none. The digits
  /// of a bit field's position come after the tensor's last dimension.
  struct Piece {
    int64_t dim, size;
    std::optional<IndexDigit> digit;
  };

  LogicalResult addPieces(int64_t size, const Index &index);
  LogicalResult findBlock(unsigned side);
  bool holds(const Piece &piece, unsigned side) const;
  /// Whether several entries share an element of the value.
  bool isPacked() const;
  /// Where the entries of a packed tensor are. Nothing if no layout says that.
  std::optional<Layout> getLayout() const;
  /// The number of entries along a side.
  int64_t countEntries(unsigned side) const;

  Value sliceToPieces(Emitter &b) const;
  Value expandToPieces(Emitter &b) const;
  Value buildUnpack(Emitter &b) const;
  Value buildReordered(Emitter &b) const;

  Plane plane;
  SmallVector<Piece, 4> pieces;
  /// For each dimension.
  Access access;
  /// How many entries of a side the plane has, if that is not all.
  std::array<std::optional<int64_t>, 3> used;
  /// As in BitField.
  int64_t inverted = 0;
};

/// Joins each run of `ranks[i]` dimensions into one, which has the size 1 if
/// the run is empty.
Value regroup(Emitter &b, Value tensor, ArrayRef<int64_t> ranks);
/// The inverse, to a tensor of `type`, whose sizes are `sizes`.
Value ungroup(Emitter &b, Value tensor, RankedTensorType type,
              ArrayRef<int64_t> ranks, ArrayRef<OpFoldResult> sizes);

/// The matrix whose rows are the first `rowRank` dimensions of `tensor`.
Value toMatrix(Emitter &b, Value tensor, int64_t rowRank);
/// The inverse.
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
