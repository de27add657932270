#include "Matrices.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Support/Reshapes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

using Groups = SmallVector<ReassociationIndices>;

/// The dimensions of each run that is not empty.
static Groups group(ArrayRef<int64_t> ranks) {
  Groups groups;
  int64_t first = 0;
  for (int64_t rank : ranks)
    if (rank != 0) {
      groups.push_back(llvm::to_vector<2>(llvm::seq(first, first + rank)));
      first += rank;
    }
  return groups;
}

/// Puts each empty run with a neighbour that is not.
static Groups groupEmptyRuns(ArrayRef<int64_t> ranks) {
  Groups groups(1);
  bool hasRun = false;
  for (auto [run, rank] : llvm::enumerate(ranks)) {
    if (rank != 0 && std::exchange(hasRun, true))
      groups.emplace_back();
    groups.back().push_back(run);
  }
  return hasRun ? groups : Groups();
}

Value raising::regroup(Emitter &b, Value tensor, ArrayRef<int64_t> ranks) {
  auto type = cast<RankedTensorType>(tensor.getType());
  Groups groups = group(ranks);
  if (type.getRank() > std::ssize(groups))
    tensor = b.createOrFold<tensor::CollapseShapeOp>(tensor, groups);
  if (groups.size() == ranks.size())
    return tensor;
  SmallVector<int64_t> shape;
  const int64_t *next = cast<ShapedType>(tensor.getType()).getShape().begin();
  for (int64_t rank : ranks)
    shape.push_back(rank == 0 ? 1 : *next++);
  return b.make<tensor::ExpandShapeOp>(type.clone(shape), tensor,
                                       groupEmptyRuns(ranks));
}

static Value castTo(Emitter &b, Value tensor, Type type) {
  return b.createOrFold<tensor::CastOp>(type, tensor);
}

Value raising::ungroup(Emitter &b, Value tensor, RankedTensorType type,
                       ArrayRef<int64_t> ranks, ArrayRef<OpFoldResult> sizes) {
  Groups groups = group(ranks);
  if (groups.size() < ranks.size())
    tensor = b.make<tensor::CollapseShapeOp>(tensor, groupEmptyRuns(ranks));
  if (type.getRank() == std::ssize(groups))
    return castTo(b, tensor, type);
  tensor = castTo(b, tensor,
                  tensor::CollapseShapeOp::inferCollapsedType(type, groups));
  return makeLowerable(
      b, b.make<tensor::ExpandShapeOp>(type, tensor, groups, sizes));
}

Value raising::toMatrix(Emitter &b, Value tensor, int64_t rowRank) {
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  return regroup(b, tensor, {rowRank, rank - rowRank});
}

Value raising::fromMatrix(Emitter &b, Value matrix, RankedTensorType type,
                          int64_t rowRank, ArrayRef<OpFoldResult> sizes) {
  return ungroup(b, matrix, type, {rowRank, type.getRank() - rowRank}, sizes);
}

Value raising::makeZeros(Emitter &b, Type element, Value lhs, Value rhs) {
  SmallVector<OpFoldResult> sizes = {
      tensor::getMixedSize(b, b.getLoc(), lhs, kRow),
      tensor::getMixedSize(b, b.getLoc(), rhs, kRow)};
  Value empty = b.make<tensor::EmptyOp>(sizes, element);
  return b.make<linalg::FillOp>(b.constant(element, 0.0), empty).getResult(0);
}

Value raising::mapElements(Emitter &b, Value tensor, Type element,
                           function_ref<Value(Value)> body) {
  Value empty = b.make<tensor::EmptyOp>(
      tensor::getMixedSizes(b, b.getLoc(), tensor), element);
  int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  // The callback's builder is `b`, moved into the body.
  auto op = b.make<linalg::GenericOp>(
      empty.getType(), tensor, empty,
      SmallVector<AffineMap>(2, b.getMultiDimIdentityMap(rank)),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange elements) {
        b.make<linalg::YieldOp>(body(elements.front()));
      });
  return op.getResult(0);
}

Value raising::convertElements(Emitter &b, Value tensor, Type element) {
  if (getElementTypeOrSelf(tensor) == element)
    return tensor;
  return mapElements(b, tensor, element, [&](Value value) {
    return convertScalarToDtype(b, b.getLoc(), value, element,
                                /*isUnsignedCast=*/false);
  });
}
