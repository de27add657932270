// A front end applies a bias or an activation function to [batch, sequence, N],
// but only an op on the matrix can share the product's kernel.
//
//   add(expand_shape(matmul), %bias)  ->  expand_shape(add(matmul, %bias))

#include "Claims.h"
#include "Generic.h"
#include "Invariants.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Support/Reshapes.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_COLLAPSEEPILOGUES
#include "qgemm/Embedding/Passes.h.inc"

namespace {

using Groups = SmallVector<ReassociationIndices, 4>;

/// The dimensions that are the rows and the columns, if `tensor` is a reshape
/// of a matrix that keeps those apart.
std::optional<Groups> getExpansion(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!isa_and_present<tensor::ExpandShapeOp, tensor::ReshapeOp>(op))
    return std::nullopt;
  auto matrix = dyn_cast<RankedTensorType>(op->getOperand(0).getType());
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!matrix || !type || matrix.getRank() != 2)
    return std::nullopt;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return expand.getReassociationIndices();
  int64_t rank = type.getRank();
  for (int64_t first = rank - 1; first > 0 && !type.isDynamicDim(first);
       --first)
    if (ShapedType::getNumElements(type.getShape().drop_front(first)) ==
        matrix.getDimSize(kColumn))
      return Groups{llvm::to_vector<2>(llvm::seq(first)),
                    llvm::to_vector<2>(llvm::seq(first, rank))};
  return std::nullopt;
}

Value getMatrix(Value expanded) {
  return expanded.getDefiningOp()->getOperand(0);
}

/// How an operand is read once the loops are a matrix's two.
struct Collapsed {
  Groups groups;
  SmallVector<AffineExpr> indices;
};

/// Nothing unless it follows all or none of each group of `loops`, in order.
std::optional<Collapsed> collapse(linalg::GenericOp op, OpOperand *operand,
                                  ArrayRef<ReassociationIndices> loops) {
  SmallVector<int64_t> dims, followed;
  ArrayRef<int64_t> shape = op.getShape(operand);
  for (auto [dim, index] :
       llvm::enumerate(op.getMatchingIndexingMap(operand).getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index)) {
      dims.push_back(dim);
      followed.push_back(loop.getPosition());
    } else if (shape[dim] != 1) {
      return std::nullopt;
    }
  Collapsed collapsed;
  size_t used = 0;
  int64_t first = 0;
  for (auto [axis, group] : llvm::enumerate(loops)) {
    if (ArrayRef(followed).drop_front(used).take_front(group.size()) !=
        ArrayRef(group))
      continue;
    used += group.size();
    int64_t end = used == dims.size() ? std::ssize(shape) : dims[used];
    collapsed.groups.push_back(
        llvm::to_vector<2>(llvm::seq(std::exchange(first, end), end)));
    collapsed.indices.push_back(getAffineDimExpr(axis, op.getContext()));
  }
  return used == dims.size() ? std::optional(collapsed) : std::nullopt;
}

Value buildCollapse(Emitter &b, Value tensor, const Collapsed &form) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || type.getRank() == std::ssize(form.groups))
    return tensor;
  if (getExpansion(tensor) == form.groups)
    return getMatrix(tensor);
  b.setInsertionPointAfterValue(tensor);
  return b.make<tensor::CollapseShapeOp>(tensor, form.groups);
}

/// Gives the op on matrices, if a kernel can take it.
Operation *collapse(linalg::GenericOp op, Value expanded) {
  SmallVector<Collapsed> forms;
  for (OpOperand *input : op.getDpsInputOperands()) {
    std::optional<Collapsed> form =
        collapse(op, input, *getExpansion(expanded));
    if (!form)
      return nullptr;
    forms.push_back(*form);
  }
  Emitter b(op);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (auto [input, form] : llvm::zip_equal(op.getInputs(), forms)) {
    inputs.push_back(buildCollapse(b, input, form));
    maps.push_back(AffineMap::get(2, 0, form.indices, op.getContext()));
  }
  maps.push_back(b.getMultiDimIdentityMap(2));
  b.setInsertionPoint(op);
  Value empty =
      makeEmpty(b, getMatrix(expanded), getElementTypeOrSelf(op.getType(0)));
  auto copy = b.make<linalg::GenericOp>(
      empty.getType(), inputs, empty, maps,
      SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel));
  IRMapping mapping;
  op.getRegion().cloneInto(&copy.getRegion(), mapping);
  if (!isClaimable(copy)) {
    copy.erase();
    return nullptr;
  }
  op.getResult(0).replaceAllUsesWith(
      reshapeLike(b, expanded.getDefiningOp(), copy.getResult(0)));
  op.erase();
  return copy;
}

/// Moves an op up to its inputs, ahead of whatever would end their run.
void moveUp(Operation *op) {
  Operation *last = nullptr;
  for (Value input : getInputs(op)) {
    Operation *source = input.getDefiningOp();
    if (!source || source->getBlock() != op->getBlock())
      continue;
    if (isFree(source) && isPure(source))
      moveUp(source);
    if (!last || last->isBeforeInBlock(source))
      last = source;
  }
  if (last)
    op->moveAfter(last);
  else
    op->moveBefore(&op->getBlock()->front());
}

/// A reshape that is only asked for its sizes would still have to be stored.
void resolveSizes(tensor::DimOp dim) {
  std::optional<int64_t> axis = dim.getConstantIndex();
  Value tensor = dim.getSource();
  if (!getExpansion(tensor) || !axis || *axis < 0 ||
      *axis >= cast<ShapedType>(tensor.getType()).getRank())
    return;
  Emitter b(dim);
  if (auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>())
    return dim.replaceAllUsesWith(getValueOrCreateConstantIndexOp(
        b, b.getLoc(), expand.getMixedOutputShape()[*axis]));
  Value shape = tensor.getDefiningOp<tensor::ReshapeOp>().getShape();
  dim.replaceAllUsesWith(
      b.sext(b.createOrFold<tensor::ExtractOp>(shape, dim.getIndex()),
             b.getIndexType()));
}

void collapseEpilogues(FunctionOpInterface function) {
  // The matrices that a product's kernel may compute.
  DenseSet<Value> fused;
  auto isFused = [&](Value value) { return fused.contains(value); };
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa<MatmulOp, tensor::CastOp, linalg::GenericOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    if (isa<MatmulOp>(op) ||
        (llvm::any_of(op->getOperands(), isFused) && isClaimable(op))) {
      fused.insert(op->getResult(0));
      continue;
    }
    auto loops = dyn_cast<linalg::GenericOp>(op);
    if (!loops || op->getNumResults() != 1 || op->use_empty() ||
        !loops.isAllParallelLoops() ||
        !loops.getIndexingMapsArray().back().isIdentity() ||
        loops.payloadUsesValueFromOperand(loops.getDpsInitOperand(0)))
      continue;
    for (OpOperand *input : loops.getDpsInputOperands()) {
      Value tensor = input->get();
      if (!getExpansion(tensor) || !isFused(getMatrix(tensor)) ||
          !loops.getMatchingIndexingMap(input).isIdentity() ||
          loops.getShape(input) != loops.getShape(loops.getDpsInitOperand(0)))
        continue;
      if (Operation *copy = collapse(loops, tensor)) {
        moveUp(copy);
        fused.insert(copy->getResult(0));
      }
      break;
    }
  }
  llvm::for_each(tile::collect<tensor::DimOp>(function), resolveSizes);
  tile::eraseDeadOps(function);
}

struct CollapseEpilogues : impl::CollapseEpiloguesBase<CollapseEpilogues> {
  void runOnOperation() override {
    llvm::for_each(findHostFunctions(getOperation()), collapseEpilogues);
  }
};

} // namespace
} // namespace mlir::qgemm::host
