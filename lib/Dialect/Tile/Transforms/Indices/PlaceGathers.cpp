// A product whose lhs is a gather reads a buffer that a kernel ahead of it has
// filled. Where the back end finds it cheaper, the product reads the gather's
// source through the indices instead. That depends on the schedule, and so on
// the call, so the other variants of the product each get the kernel ahead.
//
//   kernel { gather }                 if few_rows
//   if few_rows                         kernel { matmul of an indirect view }
//     kernel { matmul }        =>     else
//   else                                kernel { gather }
//     kernel { matmul }                 kernel { matmul }

#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PLACEGATHERS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Whether a copy engine could read `tensor` row by row, for a product's lhs.
bool isReadAsLhs(AsTensorOp tensor) {
  Layout layout = getViewOf(tensor).getLayout();
  return layout.digits == Layout::rowMajor().digits &&
         llvm::all_of(tensor->getUses(), [](OpOperand &use) {
           auto dot = dyn_cast<ScaledDotOp>(use.getOwner());
           if (!dot || use.getOperandNumber() > dot.getLhsGrids().size())
             return false;
           bool isByRows = true;
           dot.getProduct().lhs.forEachGrid([&](StringRef, const Grid &grid) {
             isByRows &= grid.values != use.get() ||
                         (grid.block.getRows() == 1 &&
                          getElementBits(grid.values.getType()) == 32);
           });
           return isByRows;
         });
}

/// What reads the gather's buffer, or nothing if that is more than products.
SmallVector<AsTensorOp> findReaders(GatherOp gather, ViewOp buffer) {
  SmallVector<AsTensorOp> readers;
  Value data = buffer.getData();
  auto offset = data.getDefiningOp<LLVM::GEPOp>();
  // Only the workspace is not seen by the caller.
  if (!(offset ? offset.getBase() : data).getDefiningOp<WorkspaceOp>())
    return {};
  for (Operation *view : data.getUsers()) {
    if (isa<BatchSelectOp, StackOp>(view))
      return {};
    if (!isa<ViewOp>(view))
      continue;
    for (Operation *access : view->getUsers()) {
      if (access->getParentOp() == gather->getParentOp())
        continue;
      auto reader = dyn_cast<AsTensorOp>(access);
      if (!reader || !isReadAsLhs(reader))
        return {};
      readers.push_back(reader);
    }
  }
  return readers;
}

void readInPlace(GatherOp gather, AsTensorOp reader) {
  auto kernel = cast<KernelOp>(reader->getParentOp());
  Emitter b(kernel);
  ViewOp wanted = getViewOf(reader),
         source = StoredIndices(b, gather.getIndices())
                      .viewThrough(getViewOf(gather.getSource()), 0);
  reader.getViewMutable().set(b.make<ViewOp>(
      wanted.getElementType(), source.getData(), source.getStride(),
      wanted.getSizes(), wanted.getLayout()));
  kernel.addToReport("gathers", "in its main loop");
}

void placeGather(GatherOp gather, const Backend &backend) {
  auto ahead = dyn_cast<KernelOp>(gather->getParentOp());
  auto output = gather->hasOneUse()
                    ? dyn_cast<MaterializeOp>(*gather->user_begin())
                    : nullptr;
  auto buffer = output ? output.getView().getDefiningOp<ViewOp>() : nullptr;
  if (!ahead || !buffer || findGather(buffer) != gather ||
      getViewOf(gather.getSource()).getOrder() ||
      countProblems(buffer.getData()))
    return;
  SmallVector<AsTensorOp> readers = findReaders(gather, buffer);
  auto gathers = [&](AsTensorOp reader) {
    return backend.gathersRows(getSchedule(reader));
  };
  if (llvm::none_of(readers, gathers))
    return;
  llvm::SetVector<Operation *> waiting;
  for (AsTensorOp reader : readers) {
    if (gathers(reader))
      readInPlace(gather, reader);
    else
      waiting.insert(reader->getParentOp());
  }
  for (Operation *product : waiting)
    OpBuilder(product).clone(*ahead);
  ahead.erase();
}

struct PlaceGathers : impl::PlaceGathersBase<PlaceGathers> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (auto gather : collect<GatherOp>(getOperation()))
      placeGather(gather, *target->backend);
  }
};

} // namespace
} // namespace mlir::qgemm::tile
