#include "qgemm/Support/Reshapes.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::qgemm;

Value qgemm::makeLowerable(Emitter &b, tensor::ExpandShapeOp op) {
  RankedTensorType type = op.getResultType();
  if (llvm::all_of(op.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
        return llvm::count_if(group, [&](int64_t dim) {
                 return type.isDynamicDim(dim);
               }) < 2;
      }))
    return op;
  // Nor can it lower a reshape whose sizes are of the type `index`.
  auto sizes =
      llvm::map_to_vector(op.getMixedOutputShape(), [&](OpFoldResult size) {
        return isa<Value>(size) ? b.sext(cast<Value>(size), b.getI64Type())
                                : b.i64(*getConstantIntValue(size));
      });
  Value reshaped = b.make<tensor::ReshapeOp>(
      type, op.getSrc(), b.make<tensor::FromElementsOp>(sizes));
  IRRewriter(b).replaceOp(op, reshaped);
  return reshaped;
}

Value qgemm::reshapeLike(Emitter &b, Operation *reshape, Value tensor) {
  Operation *copy = b.clone(*reshape);
  copy->setOperand(0, tensor);
  Value result = copy->getResult(0);
  result.setType(withElement(result, getElementTypeOrSelf(tensor)));
  return result;
}
