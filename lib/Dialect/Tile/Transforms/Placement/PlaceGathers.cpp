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

#include "Alternatives.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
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

/// The kernels that do better to gather, each with its schedule for that.
using Gathering = DenseMap<Operation *, ScheduleAttr>;

Gathering chooseGathering(Operation *root, const Target &target) {
  // Beyond this many rows, both costs grow alike.
  constexpr int64_t kManyRows = 8192;
  Gathering gathering;
  for (auto kernel : collect<KernelOp>(root)) {
    auto most =
        dyn_cast_if_present<IntegerAttr>(kernel->removeAttr(kGatheredRowsAttr));
    if (!most)
      continue;
    if (std::optional<Schedule> schedule = target.backend->scheduleGather(
            describeWork(kernel), getSchedule(kernel),
            most.getInt() ? most.getInt() : kManyRows, target))
      gathering[kernel] = ScheduleAttr::get(root->getContext(), *schedule);
  }
  return gathering;
}

void readInPlace(GatherOp gather, AsTensorOp reader, ScheduleAttr schedule) {
  auto kernel = cast<KernelOp>(reader->getParentOp());
  Emitter b(kernel);
  ViewOp wanted = getViewOf(reader),
         source = StoredIndices(b, gather.getIndices())
                      .viewThrough(getViewOf(gather.getSource()), 0);
  reader.getViewMutable().set(b.make<ViewOp>(
      wanted.getElementType(), source.getData(), source.getStride(),
      wanted.getSizes(), wanted.getLayout()));
  kernel.setScheduleAttr(schedule);
  kernel.addToReport("schedule", getSchedule(kernel).str());
  kernel.addToReport("gathers", "in its main loop");
}

void placeGather(GatherOp gather, const Gathering &gathering) {
  auto ahead = dyn_cast<KernelOp>(gather->getParentOp());
  auto output = gather->hasOneUse()
                    ? dyn_cast<MaterializeOp>(*gather->user_begin())
                    : nullptr;
  auto buffer = output ? output.getView().getDefiningOp<ViewOp>() : nullptr;
  if (!ahead || !buffer || findGather(buffer) != gather ||
      getViewOf(gather.getSource()).getOrder() ||
      countProblems(buffer.getData()))
    return;
  SmallVector<AsTensorOp> readers = findReaders(output);
  if (!llvm::all_of(readers, isReadAsLhs))
    return;
  llvm::SetVector<Operation *> waiting;
  for (AsTensorOp reader : readers)
    if (!gathering.contains(reader->getParentOp()))
      waiting.insert(reader->getParentOp());
  if (llvm::all_of(readers, [&](AsTensorOp reader) {
        return waiting.contains(reader->getParentOp());
      }))
    return;
  for (AsTensorOp reader : readers)
    if (Operation *kernel = reader->getParentOp(); !waiting.contains(kernel))
      readInPlace(gather, reader, gathering.lookup(kernel));
  for (Operation *product : waiting)
    OpBuilder(product).clone(*ahead);
  ahead.erase();
}

struct PlaceGathers : impl::PlaceGathersBase<PlaceGathers> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    Gathering gathering = chooseGathering(getOperation(), *target);
    for (auto gather : collect<GatherOp>(getOperation()))
      placeGather(gather, gathering);
  }
};

} // namespace
} // namespace mlir::qgemm::tile
