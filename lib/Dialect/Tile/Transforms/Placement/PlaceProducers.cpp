// What computes a product's lhs is a kernel ahead of it. If that is elementwise
// work or a quantizer of short blocks, the product's K loop can do it instead,
// in registers, and again for each tile of columns. That saves a launch and a
// trip through memory, so it pays where there are few columns. The back end
// says for which rows.
//
//   kernel { producer }        if rows are in range
//   kernel { matmul }     =>     kernel { producer; matmul }
//                              else
//                                kernel { producer }
//                                kernel { matmul }

#include "../Graph/KernelSize.h"
#include "Alternatives.h"
#include "Sources.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PLACEPRODUCERS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// The kernel that writes what `tensor` reads, or null.
KernelOp findWriter(Value tensor) {
  for (Operation *view : getViewOf(tensor).getData().getUsers())
    for (Operation *access : view->getUsers())
      if (isa<MaterializeOp>(access))
        return cast<KernelOp>(access->getParentOp());
  return nullptr;
}

/// Whether it is an op of an epilogue that neither slices nor transposes.
bool keepsPositions(Operation *op) {
  if (!isa<linalg::LinalgOp>(op))
    return isa<MaterializeOp, arith::ConstantOp, tensor::SplatOp,
               tensor::CastOp>(op) ||
           isArithmetic(op);
  return !reduces(op) && llvm::all_of(op->getOpOperands(), [](OpOperand &use) {
    auto [forRows, forColumns] = getFollowedAxes(use);
    return forRows != kColumn && forColumns != kRow;
  });
}

/// Whether a step of a K loop can run `op`.
bool fitsInStep(Operation &op) {
  if (auto find = dyn_cast<FindScaleOp>(op))
    return find.getBlock().getRows() == 1 && !find.getGlobal() &&
           !find.getBlock().isWhole(kColumn) && !isMap(find);
  if (auto quantize = dyn_cast<QuantizeOp>(op)) {
    Operand operand = quantize.getQuantized();
    return operand.scales.size() == 1 && operand.getGrids().size() == 1 &&
           operand.scales[0].values.getDefiningOp<FindScaleOp>();
  }
  if (auto input = dyn_cast<AsTensorOp>(op)) {
    ViewOp view = getViewOf(input);
    return !view.getOrder() && view.getBits() >= 16 && !getStack(view) &&
           !countProblems(view.getData());
  }
  return keepsPositions(&op);
}

/// For each tensor that `product` reads of those that `ahead` writes, its
/// value there. It is empty unless they have no other use than as its lhs.
DenseMap<Value, Value> matchOutputs(KernelOp ahead, KernelOp product) {
  DenseMap<Value, Value> values;
  auto isOfLhs = [](OpOperand &use) {
    auto dot = dyn_cast<ScaledDotOp>(use.getOwner());
    return dot && use.getOperandNumber() <= dot.getLhsGrids().size();
  };
  for (auto output : ahead.getOps<MaterializeOp>()) {
    SmallVector<AsTensorOp> readers = findReaders(output);
    if (readers.empty())
      return DenseMap<Value, Value>();
    for (AsTensorOp reader : readers) {
      if (reader->getParentOp() != product ||
          reader.getType() != output.getValue().getType() ||
          getViewOf(reader).getLayout() !=
              output.getView().getDefiningOp<ViewOp>().getLayout() ||
          !llvm::all_of(reader->getUses(), isOfLhs))
        return DenseMap<Value, Value>();
      values[reader] = output.getValue();
    }
  }
  return values;
}

/// Whether the lhs has at most the scales that its own quantizer finds, and
/// applies them to the same blocks.
bool isSelfContained(const Operand &lhs, const DenseMap<Value, Value> &values) {
  Value data = values.lookup(lhs.data);
  if (!data || !lhs.isScaledData() || lhs.origin != Point{0, 0} ||
      lhs.getGrids().size() != lhs.scales.size())
    return false;
  auto quantize = data.getDefiningOp<QuantizeOp>();
  auto rest = llvm::make_pointer_range(*data.getParentBlock());
  if (llvm::count_if(rest, llvm::IsaPred<QuantizeOp, FindScaleOp>) !=
      (quantize ? 2 : 0))
    return false;
  if (!quantize)
    return lhs.scales.empty();
  Grid scale = quantize.getQuantized().scales.front();
  return lhs.scales.size() == 1 &&
         values.lookup(lhs.scales[0].values) == scale.values &&
         lhs.scales[0].block == scale.block &&
         scale.values.getDefiningOp<FindScaleOp>().getBlock() == scale.block;
}

/// Adds a kernel that has the work of both.
KernelOp join(KernelOp ahead, KernelOp product,
              const DenseMap<Value, Value> &values) {
  Emitter b(product);
  IRMapping copies;
  auto kernel = cast<KernelOp>(b.clone(*product, copies));
  b.setInsertionPointToStart(kernel.getBody());
  for (Operation &op : *ahead.getBody())
    if (!isa<MaterializeOp>(op))
      b.clone(op, copies);
  for (auto [reader, value] : values)
    replaceOp(copies.lookup(reader).getDefiningOp(), copies.lookup(value));
  kernel.addToReport("lhs", "computed in its main loop");
  return kernel;
}

void placeProducer(KernelOp product, const Target &target) {
  ScaledDotOp dot = *product.getOps<ScaledDotOp>().begin();
  KernelOp ahead = findWriter(dot.getLhs());
  if (!ahead || ahead->getBlock() != product->getBlock() || dot.getSums() ||
      product.getGroups() || ahead.getGroups() ||
      !llvm::all_of(*ahead.getBody(), fitsInStep))
    return;
  DenseMap<Value, Value> values = matchOutputs(ahead, product);
  // A mere copy or a constant has no matrix for the loop to compute from.
  if (!isSelfContained(dot.getProduct().lhs, values) ||
      values[dot.getLhs()].getDefiningOp<AsTensorOp>() ||
      llvm::all_of(findSources(values[dot.getLhs()]),
                   [](const Grid &source) { return source.block; }))
    return;

  KernelOp joined = join(ahead, product, values);
  SmallVector<Alternative, 0> alternatives;
  if (fitsLimits(joined))
    alternatives = target.backend->scheduleProducerInside(
        describeWork(joined), describeWork(product), target);
  chooseByRows(getViewOf(dot.getLhs()).getRows(), alternatives, joined,
               {ahead, product}, target);
}

struct PlaceProducers : impl::PlaceProducersBase<PlaceProducers> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (KernelOp product : llvm::filter_to_vector(
             collect<KernelOp>(getOperation()), isFreeProduct))
      placeProducer(product, *target);
  }
};

} // namespace
} // namespace mlir::qgemm::tile
