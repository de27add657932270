// The upstream ops that epilogues are made of, and the shape of a kernel's
// graph.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_EPILOGUE_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_EPILOGUE_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

/// Why an upstream op is outside the dialect's "Epilogues", if it is. The text
/// continues the op's name.
std::optional<std::string> whyNotEpilogue(Operation *op);
/// The same for a concatenation, which only stores its operands side by side.
std::optional<std::string> whyNotConcat(tensor::ConcatOp op);

/// An `arith` or `math` op of an epilogue, on whole tensors.
bool isArithmetic(Operation *op);

/// Whether a kernel can compute any tile of the result by itself.
bool isMap(Operation *op);

/// Whether it stands where an inlined region's operand or result was.
inline bool isMarker(Operation *op) {
  return isa<GroupEnterOp, GroupExitOp, BatchSelectOp, BatchExtractOp>(op);
}

/// Whether all of its tensors have a rank of at most 2.
bool hasMatricesOnly(Operation *op);

/// For each axis of an elementwise op's operand, the result's axis that it
/// follows. It stays at index 0 along any other.
std::array<std::optional<unsigned>, 2> getFollowedAxes(OpOperand &operand);

/// Nothing unless it takes constant columns, from the first row on.
std::optional<IndexMap> getColumnSlice(tensor::ExtractSliceOp slice);

/// The axis of the tensor as a matrix, or kStack.
std::optional<unsigned> getAxis(tensor::DimOp dim);

/// The one value of a tensor that is the same everywhere, or null.
TypedAttr getUniformValue(Value tensor);

Value getYielded(FusedOp fused, Value result);
void inlineRegion(FusedOp fused);

/// Folds each dequantize into its matmul, so that its result is never stored.
void absorbDequantizes(Operation *root);

/// The groups of the inlined region whose operands `tensor` is computed from.
/// It may be null.
GroupsOp findGroups(Value tensor);

/// Some columns of a product. Gate and up are two branches.
struct Branch {
  bool operator==(const Branch &) const = default;

  Operation *product;
  IndexMap columns;
};

/// The branches that `outputs` are computed from, through the ops in scope.
SmallVector<Branch>
findBranches(ValueRange outputs,
             function_ref<bool(Operation *)> isInScope = nullptr);

/// The tensors that a kernel writes.
SmallVector<Value> getOutputs(KernelOp kernel);

/// The tensor whose elements a kernel must visit to compute `output`. For
/// scales that is what they are found from.
Value getDomain(Value output);

/// The length of the blocks that a kernel finds scales for or transforms, or 1.
int64_t getScaleBlock(KernelOp kernel);

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_EPILOGUE_H
