// Rewrites each kernel's ops on tensors as a loop over the tiles of its
// results. A matmul or a reduction gets its K loop here, for every target.
//
//   scf.forall (%i, %j) step (tile) {
//     %acc = scf.for %k { qtile.load ...; qtile.scaled_dot }
//     epilogue on tiles; qtile.store
//   }

#include "Tiler.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_TILEKERNELS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// A rough guess at one CPU thread's time, from the elements that are touched.
Value estimateNanoseconds(Emitter &b, Value output, ArrayRef<Branch> branches,
                          Position sizes) {
  if (auto reduce = output.getDefiningOp<ReduceBlocksOp>())
    return b.div(b.mul(sizes[kRow], getViewOf(reduce.getInput()).getColumns()),
                 8);
  Value results = b.mul(sizes[kRow], sizes[kColumn]);
  if (branches.empty())
    return b.div(results, 4);
  auto dot = cast<ScaledDotOp>(branches.front().product);
  return b.mul(b.ceilDiv(b.mul(results, branches.size()),
                         dot.getProduct().isBytes() ? 128 : 16),
               getViewOf(dot.getLhs()).getColumns());
}

bool isTransposed(Value output) {
  auto reduce = output.getDefiningOp<ReduceBlocksOp>();
  return reduce && reduce.getTransposed();
}

/// Where a tile of `output` goes.
ViewPosition getPosition(Emitter &b, MaterializeOp output,
                         const Window &window) {
  auto view = output.getView().getDefiningOp<ViewOp>();
  Value tensor = output.getValue();
  if (isTransposed(tensor))
    view =
        b.make<ViewOp>(view.getElementType(), view.getData(), view.getStride(),
                       Position{view.getColumns(), view.getRows()},
                       view.getLayout().transposed());
  Value column = window[kColumn].position;
  if (getDomain(tensor) != tensor) {
    BlockAttr block = tensor.getDefiningOp<FindScaleOp>().getBlock();
    if (!block.isWhole(kColumn))
      column = b.div(column, block.getColumns());
  }
  return {view,
          {window[kRow].position, column},
          {window[kRow].inBounds, window[kColumn].inBounds}};
}

/// Where padding reaches past the last tile, that tile's task writes the rest.
void zeroPadding(Emitter &b, const ViewPosition &place, VectorType type) {
  Point shape = {type.getDimSize(kRow), type.getDimSize(kColumn)};
  Layout layout = place.view.getLayout();
  if (shape[kRow] % layout.getGranule(kRow) == 0 &&
      shape[kColumn] % layout.getGranule(kColumn) == 0)
    return;
  Position ends = getPaddedSizes(b, place.view);
  for (unsigned axis : {kRow, kColumn}) {
    Value next = b.add(place.position[axis], shape[axis]);
    ends[axis] =
        b.select(b.lt(next, place.view.getSizes()[axis]), next, ends[axis]);
  }
  Value zeros = b.bitcast(
      b.constant(type.clone(b.getIntegerType(getElementBits(type))), 0),
      type.getElementType());
  b.loop(place.position[kRow], ends[kRow], shape[kRow], [&](Value row) {
    b.loop(place.position[kColumn], ends[kColumn], shape[kColumn],
           [&](Value column) {
             b.when(b.bitOr(b.gt(row, place.position[kRow]),
                            b.gt(column, place.position[kColumn])),
                    [&] {
                      b.make<StoreOp>(zeros,
                                      ViewPosition{place.view, {row, column}});
                    });
           });
  });
}

LogicalResult tileKernel(KernelOp kernel) {
  SmallVector<Value> tensors = getOutputs(kernel);
  if (tensors.empty())
    return success();
  if (!kernel.getScheduleAttr())
    return kernel.emitOpError(
        "has no schedule; run qtile-select-schedules first");
  const Schedule &schedule = getSchedule(kernel);
  SmallVector<Branch> branches = findBranches(tensors);
  auto outputs = llvm::to_vector(kernel.getOps<MaterializeOp>());

  // The loop's bounds go before the kernel, where the host can count tiles.
  Emitter b(kernel);
  Value domain = getDomain(tensors.front());
  Position sizes =
      domain == tensors.front()
          ? outputs.front().getView().getDefiningOp<ViewOp>().getSizes()
          : getSizes(b, domain);
  if (isTransposed(domain))
    std::swap(sizes[kRow], sizes[kColumn]);
  int64_t rowLength = getRowLength(kernel);
  if (rowLength)
    sizes[kColumn] = b.index(rowLength);
  if (!schedule.isForGpu())
    kernel.getNanosecondsMutable().assign(
        estimateNanoseconds(b, domain, branches, sizes));

  b.setInsertionPointToEnd(kernel.getBody());
  auto tiles = b.make<scf::ForallOp>(
      ArrayRef<OpFoldResult>{b.getIndexAttr(0), b.getIndexAttr(0)},
      ArrayRef<OpFoldResult>{sizes[kRow], sizes[kColumn]},
      getAsIndexOpFoldResult(b.getContext(), schedule.tile), ValueRange(),
      std::nullopt);
  b.setInsertionPointToStart(tiles.getBody());
  Window window;
  for (unsigned axis : {kRow, kColumn}) {
    // A cluster may have a block to spare, whose tile is past the last column.
    int64_t whole =
        schedule.tile[axis] * (axis == kColumn ? schedule.cluster : 1);
    window[axis] = {tiles.getInductionVar(axis),
                    schedule.tile[axis],
                    isMultiple(sizes[axis], whole),
                    {}};
  }
  Tiler tiler(b, schedule);
  // Beside whole rows, each result may have a width of its own.
  auto getWindow = [&](MaterializeOp output) {
    return rowLength ? tiler.getWholeRows(getDomain(output.getValue()), window)
                     : window;
  };
  auto places = llvm::map_to_vector(outputs, [&](MaterializeOp output) {
    return getPosition(b, output, getWindow(output));
  });

  size_t perLoop = schedule.gating == Gating::TwoPass ? 1 : branches.size();
  for (size_t i = 0; i < branches.size(); i += perLoop)
    tiler.emitMatmulLoop(ArrayRef(branches).slice(i, perLoop), window);
  for (auto [output, place] : llvm::zip(outputs, places)) {
    auto store = b.make<StoreOp>(
        tiler.tile(output.getValue(), getWindow(output)), place);
    zeroPadding(b, place, store.getValue().getType());
    output.erase();
  }
  return success();
}

struct TileKernels : impl::TileKernelsBase<TileKernels> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), tileKernel)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
