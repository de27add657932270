// Builds `linalg.generic` ops on matrices.

#ifndef QGEMM_LIB_EMBEDDING_GENERIC_H
#define QGEMM_LIB_EMBEDDING_GENERIC_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::host {

/// An undefined tensor with the shape of `like`.
inline Value makeEmpty(Emitter &b, Value like, Type element) {
  return b.make<tensor::EmptyOp>(tensor::getMixedSizes(b, b.getLoc(), like),
                                 element);
}

/// Loops over the elements of the first matrix, and `body` gets one of each
/// and of `dest`. Where another has the size 1, it is broadcast, or for `dest`
/// reduced to.
inline Value buildGeneric(Emitter &b, ValueRange matrices, Value dest,
                          function_ref<Value(ValueRange)> body) {
  auto getShape = [](Value v) {
    return cast<ShapedType>(v.getType()).getShape();
  };
  ArrayRef<int64_t> loops = getShape(matrices.front());
  auto getMap = [&](Value matrix) {
    SmallVector<AffineExpr> indices;
    for (auto [loop, size] : llvm::enumerate(getShape(matrix)))
      indices.push_back(size == 1 && loops[loop] != 1
                            ? b.getAffineConstantExpr(0)
                            : b.getAffineDimExpr(loop));
    return AffineMap::get(2, 0, indices, b.getContext());
  };
  auto maps = llvm::map_to_vector(matrices, getMap);
  maps.push_back(getMap(dest));
  auto iterators =
      llvm::map_to_vector(maps.back().getResults(), [](AffineExpr index) {
        return index == 0 ? utils::IteratorType::reduction
                          : utils::IteratorType::parallel;
      });
  // The callback's builder is `b`, moved into the body.
  auto op = b.make<linalg::GenericOp>(
      dest.getType(), matrices, dest, maps, iterators,
      [&](OpBuilder &, Location, ValueRange elements) {
        b.make<linalg::YieldOp>(body(elements));
      });
  return op.getResult(0);
}

/// Applies `body` to each element of a matrix.
inline Value mapMatrix(Emitter &b, Value matrix, Type element,
                       function_ref<Value(Value)> body) {
  return buildGeneric(b, matrix, makeEmpty(b, matrix, element),
                      [&](ValueRange elements) { return body(elements[0]); });
}

} // namespace mlir::qgemm::host

#endif // QGEMM_LIB_EMBEDDING_GENERIC_H
