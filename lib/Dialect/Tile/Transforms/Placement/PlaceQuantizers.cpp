// A product whose epilogue finds scales needs tiles as wide as their blocks.
// Groups with a row or two each then make too few tiles to keep a GPU's memory
// busy to the end. In the calls for which the back end finds it cheaper, the
// product stores what it would quantize, and a kernel after it does that.
//
//   kernel { matmul; quantize }   =>   if rows are in range
//                                        kernel { matmul }
//                                        kernel { quantize }
//                                      else
//                                        kernel { matmul; quantize }

#include "Alternatives.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/Runtime.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PLACEQUANTIZERS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// The one tensor that all results of `kernel` are the scales or the codes of,
/// or null.
Value findQuantized(KernelOp kernel) {
  auto inputs = llvm::map_to_vector(getOutputs(kernel), [](Value output) {
    Operation *op = output.getDefiningOp();
    return isa<QuantizeOp, FindScaleOp>(op) ? op->getOperand(0) : Value();
  });
  for (auto find : kernel.getOps<FindScaleOp>())
    inputs.push_back(find.getInput());
  return llvm::all_equal(inputs) ? inputs.front() : nullptr;
}

/// Adds a copy of `kernel` that writes `tensor` to `buffer`, and nothing else.
KernelOp addProduct(KernelOp kernel, Value tensor, ViewOp buffer) {
  Emitter b(kernel);
  IRMapping copies;
  auto product = cast<KernelOp>(b.clone(*kernel, copies));
  for (Operation &op : llvm::make_early_inc_range(*product.getBody()))
    if (isa<MaterializeOp, ZeroUngroupedOp>(op))
      op.erase();
  b.setInsertionPointToEnd(product.getBody());
  b.make<MaterializeOp>(copies.lookup(tensor), buffer);
  eraseDeadOps(product);
  product.removeReportAttr();
  product.addToReport("not_fused",
                      "qgemm.quantize, because narrower tiles save more time "
                      "than a kernel of its own takes");
  return product;
}

/// Adds a copy of `kernel` that reads `tensor` from `buffer`.
KernelOp addQuantizer(KernelOp kernel, Value tensor, ViewOp buffer) {
  Emitter b(kernel);
  IRMapping copies;
  auto quantizer = cast<KernelOp>(b.clone(*kernel, copies));
  b.setInsertionPointToStart(quantizer.getBody());
  copies.lookup(tensor).replaceAllUsesWith(
      b.make<AsTensorOp>(tensor.getType(), buffer));
  eraseDeadOps(quantizer);
  quantizer.removeReportAttr();
  // Where rows in no group may hold anything, it need not look for groups.
  auto isOfGroup = [](Value input) { return getStack(getViewOf(input)); };
  if (quantizer.getOps<ZeroUngroupedOp>().empty() &&
      llvm::none_of(quantizer.getOps<AsTensorOp>(), isOfGroup) &&
      llvm::all_of(quantizer.getOps<MaterializeOp>(), isInWorkspace))
    quantizer.getGroupsMutable().clear();
  return quantizer;
}

void placeQuantizer(KernelOp kernel, WorkspaceOp workspace,
                    const Target &target) {
  auto groups = kernel.getGroups()
                    ? kernel.getGroups().getDefiningOp<GroupsOp>()
                    : nullptr;
  if (!groups || groups.getMasked() || getScaleBlock(kernel) == 1)
    return;
  std::optional<int64_t> count = getConstantIntValue(groups.getCount());
  Value tensor = findQuantized(kernel), rows = groups.getRows();
  // A query must know the rows before it reports the workspace's size.
  IRRewriter rewriter(kernel.getContext());
  if (!count || !tensor || getShape(tensor)[kColumn] < 1 ||
      failed(moveValueDefinitions(rewriter, rows, workspace)))
    return;

  Emitter early(workspace), b(kernel);
  int64_t columns = getShape(tensor)[kColumn];
  auto stride = static_cast<int64_t>(
      llvm::alignTo(columns * getElementBits(tensor.getType()) / 8, 16));
  Value offset = early.roundUp(workspace.getBytes(), QGEMM_WORKSPACE_ALIGNMENT);
  auto buffer = b.make<ViewOp>(
      getElementTypeOrSelf(tensor), b.advance(workspace, offset), b.i64(stride),
      Position{rows, b.index(columns)}, Layout::rowMajor());
  KernelOp product = addProduct(kernel, tensor, buffer),
           quantizer = addQuantizer(kernel, tensor, buffer);
  SmallVector<Alternative, 0> alternatives =
      target.backend->scheduleQuantizerApart(
          describeWork(product), describeWork(kernel), *count, target);
  if (!alternatives.empty())
    workspace.getBytesMutable().set(early.add(
        offset,
        early.mul(early.min(rows, alternatives.back().mostRows), stride)));
  chooseByRows(rows, alternatives, {product, quantizer}, kernel, target);
}

struct PlaceQuantizers : impl::PlaceQuantizersBase<PlaceQuantizers> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (auto workspace : collect<WorkspaceOp>(getOperation()))
      for (KernelOp kernel : llvm::filter_to_vector(
               collect<KernelOp>(workspace->getParentOp()), isFreeProduct))
        placeQuantizer(kernel, workspace, *target);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
