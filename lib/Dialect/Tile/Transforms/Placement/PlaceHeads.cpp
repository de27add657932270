// Elementwise work that reads a product's rows split into heads, as rotary
// embedding does, is a kernel after the product. In the calls for which the
// back end finds it cheaper, it is the product's epilogue instead. Two slices
// of each head then make two accumulators, as the halves of a gated product do.
//
//   kernel { matmul }               if rows are in range
//   kernel { work on heads }   =>     kernel { matmul; unpack; work on heads }
//                                   else
//                                     kernel { matmul }
//                                     kernel { work on heads }

#include "../Graph/KernelSize.h"
#include "Alternatives.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Neighbours.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PLACEHEADS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Whether one head of each row can be seen as columns of a row-major view.
bool holdsHeadsInRows(ViewOp view, int64_t heads) {
  return view.getBits() >= 8 && !getStack(view) &&
         !countProblems(view.getData()) &&
         (!view.getOrder() || countHeads(view.getLayout()) == heads);
}

/// Whether it only scales its data, and all heads of a row alike.
bool scalesWholeRows(DequantizeOp op, int64_t heads) {
  Operand operand = op.getQuantized();
  return operand.isScaledData() && !operand.zeros &&
         operand.origin == Point{0, 0} &&
         llvm::all_of(operand.scales, [&](const Grid &scale) {
           return scale.block.getRows() % heads == 0;
         });
}

/// Whether a tile of one head can run `op`.
bool fitsInHead(Operation &op, int64_t heads) {
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return getColumnSlice(slice).value_or(IndexMap{0, 0}).step == 1;
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return scalesWholeRows(dequantize, heads);
  if (auto input = dyn_cast<AsTensorOp>(op))
    return holdsHeadsInRows(getViewOf(input), heads);
  if (auto output = dyn_cast<MaterializeOp>(op))
    return holdsHeadsInRows(output.getView().getDefiningOp<ViewOp>(), heads);
  return keepsPositions(&op);
}

/// Whether `kernel` can be an epilogue of what `reader` gets.
bool worksOnHeads(KernelOp kernel, AsTensorOp reader) {
  int64_t heads = countHeads(getViewOf(reader).getLayout());
  SmallVector<Value> outputs = getOutputs(kernel);
  return heads > 1 && !kernel.getGroups() &&
         ShapedType::isStatic(getShape(reader)[kColumn]) &&
         llvm::all_of(*kernel.getBody(),
                      [&](Operation &op) { return fitsInHead(op, heads); }) &&
         getShape(outputs.front())[kColumn] > 0 &&
         llvm::none_of(findSources(outputs),
                       [&](const Grid &source) {
                         return source.values == reader && source.block;
                       }) &&
         llvm::none_of(reader->getUses(), [](OpOperand &use) {
           return isa<DequantizeOp>(use.getOwner()) &&
                  use.getOperandNumber() != 0;
         });
}

/// Adds a kernel that has the work of both.
KernelOp join(MaterializeOp output, AsTensorOp reader) {
  auto after = cast<KernelOp>(reader->getParentOp());
  Emitter b(after);
  IRMapping copies;
  auto kernel = cast<KernelOp>(b.clone(*output->getParentOp(), copies));
  copies.lookup(output.getOperation())->erase();
  b.setInsertionPointToEnd(kernel.getBody());
  ViewOp view = getViewOf(reader);
  SmallVector<Value> rows;
  if (ShapedType::isDynamic(getShape(reader)[kRow]))
    rows = {view.getRows()};
  copies.map(reader.getResult(),
             b.make<UnpackOp>(reader.getType(),
                              copies.lookup(output.getValue()), rows,
                              view.getOrderAttr()));
  for (Operation &op : *after.getBody())
    if (&op != reader)
      b.clone(op, copies);
  NamedAttrList report(kernel.getReportAttr());
  report.erase("not_fused");
  kernel.setReportAttr(report.getDictionary(b.getContext()));
  kernel.addToReport("heads", "in its epilogue");
  return kernel;
}

/// Whether in this call every row has all its heads, and an index can count the
/// columns that they span in each tensor.
Value spansWholeRows(Emitter &b, KernelOp kernel, ViewOp split) {
  int64_t heads = countHeads(split.getLayout());
  Value holds = b.eq(b.rem(split.getRows(), heads), 0);
  for (Operation &op : *kernel.getBody())
    for (Value operand : op.getOperands())
      if (auto view = operand.getDefiningOp<ViewOp>(); view && !view.getOrder())
        holds = b.bitAnd(holds, b.make<arith::CmpIOp>(arith::CmpIPredicate::ule,
                                                      view.getStride(),
                                                      b.i64(kMaxSize / heads)));
  return holds;
}

void placeHeads(KernelOp product, const Target &target) {
  auto outputs = product.getOps<MaterializeOp>();
  if (!isFreeProduct(product) || product.getGroups() ||
      !llvm::hasSingleElement(outputs) || getScaleBlock(product) > 1)
    return;
  MaterializeOp output = *outputs.begin();
  auto buffer = output.getView().getDefiningOp<ViewOp>();
  SmallVector<AsTensorOp> readers = findReaders(output);
  if (readers.size() != 1 || buffer.getOrder() ||
      getViewOf(readers[0]).getElementType() != buffer.getElementType())
    return;
  auto after = cast<KernelOp>(readers[0]->getParentOp());
  if (after->getBlock() != product->getBlock() ||
      !worksOnHeads(after, readers[0]) ||
      getShape(output.getValue())[kColumn] !=
          getShape(readers[0])[kColumn] *
              countHeads(getViewOf(readers[0]).getLayout()))
    return;

  KernelOp joined = join(output, readers[0]);
  SmallVector<Alternative, 0> alternatives;
  if (findBranches(getOutputs(joined)).size() <= 2 && fitsLimits(joined))
    alternatives = target.backend->scheduleEpilogueInside(
        describeWork(joined), describeWork(product), target);
  // No alternative is for no rows.
  Emitter b(after);
  Value rows = b.select(spansWholeRows(b, after, getViewOf(readers[0])),
                        buffer.getRows(), 0);
  chooseByRows(rows, alternatives, joined, {product, after}, target);
}

struct PlaceHeads : impl::PlaceHeadsBase<PlaceHeads> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (KernelOp product : llvm::filter_to_vector(
             collect<KernelOp>(getOperation()), isFreeProduct))
      placeHeads(product, *target);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
