#include "Matrices.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// The dimensions that make up the rows and those that make up the columns,
/// without a group that is empty.
static SmallVector<ReassociationIndices> group(int64_t rank, int64_t rowRank) {
  SmallVector<ReassociationIndices> groups;
  for (auto dims : {llvm::seq<int64_t>(rowRank), llvm::seq(rowRank, rank)})
    if (!dims.empty())
      groups.emplace_back(dims.begin(), dims.end());
  return groups;
}

Value raising::toMatrix(Emitter &b, Value tensor, int64_t rowRank) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<ReassociationIndices> groups = group(type.getRank(), rowRank);
  if (type.getRank() > std::ssize(groups))
    tensor = b.createOrFold<tensor::CollapseShapeOp>(tensor, groups);
  if (groups.size() == 2)
    return tensor;
  Point shape = {1, 1};
  if (!groups.empty()) {
    shape[rowRank == 0 ? kColumn : kRow] =
        cast<ShapedType>(tensor.getType()).getDimSize(0);
    groups = {{0, 1}};
  }
  return b.make<tensor::ExpandShapeOp>(type.clone(shape), tensor, groups);
}

static Value castTo(Emitter &b, Value tensor, Type type) {
  return b.createOrFold<tensor::CastOp>(type, tensor);
}

Value raising::fromMatrix(Emitter &b, Value matrix, RankedTensorType type,
                          int64_t rowRank, ArrayRef<OpFoldResult> sizes) {
  SmallVector<ReassociationIndices> groups = group(type.getRank(), rowRank);
  if (groups.size() < 2)
    matrix = b.make<tensor::CollapseShapeOp>(
        matrix, SmallVector<ReassociationIndices>(groups.size(), {0, 1}));
  if (type.getRank() == std::ssize(groups))
    return castTo(b, matrix, type);
  matrix = castTo(b, matrix,
                  tensor::CollapseShapeOp::inferCollapsedType(type, groups));
  return b.make<tensor::ExpandShapeOp>(type, matrix, groups, sizes);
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
