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

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_COLLAPSEEPILOGUES
#include "qgemm/Embedding/Passes.h.inc"

namespace {

/// How an operand is read once the loops are a matrix's two.
struct Collapsed {
  SmallVector<ReassociationIndices, 4> groups;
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
  if (auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>();
      expand && expand.getReassociationIndices() == form.groups)
    return expand.getSrc();
  b.setInsertionPointAfterValue(tensor);
  return b.make<tensor::CollapseShapeOp>(tensor, form.groups);
}

/// Gives the op on matrices, if a kernel can take it.
Operation *collapse(linalg::GenericOp op, tensor::ExpandShapeOp expand) {
  SmallVector<Collapsed> forms;
  for (OpOperand *input : op.getDpsInputOperands()) {
    std::optional<Collapsed> form =
        collapse(op, input, expand.getReassociationIndices());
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
  auto type = cast<RankedTensorType>(op.getType(0));
  Value empty = makeEmpty(b, expand.getSrc(), type.getElementType());
  auto copy = b.make<linalg::GenericOp>(
      empty.getType(), inputs, empty, maps,
      SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel));
  IRMapping mapping;
  op.getRegion().cloneInto(&copy.getRegion(), mapping);
  if (!isClaimable(copy)) {
    copy.erase();
    return nullptr;
  }
  op.getResult(0).replaceAllUsesWith(b.make<tensor::ExpandShapeOp>(
      type, copy.getResult(0), expand.getReassociationIndices(),
      expand.getMixedOutputShape()));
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
  auto expand = dim.getSource().getDefiningOp<tensor::ExpandShapeOp>();
  std::optional<int64_t> axis = dim.getConstantIndex();
  if (!expand || !axis || *axis < 0 || *axis >= expand.getType().getRank())
    return;
  IRRewriter rewriter(dim);
  dim.replaceAllUsesWith(getValueOrCreateConstantIndexOp(
      rewriter, dim.getLoc(), expand.getMixedOutputShape()[*axis]));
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
      auto expand = input->get().getDefiningOp<tensor::ExpandShapeOp>();
      if (!expand || !isFused(expand.getSrc()) ||
          expand.getSrcType().getRank() != 2 ||
          !loops.getMatchingIndexingMap(input).isIdentity() ||
          expand.getType().getShape() !=
              loops.getShape(loops.getDpsInitOperand(0)))
        continue;
      if (Operation *copy = collapse(loops, expand)) {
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
