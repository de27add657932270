// Decodes each K step's operands once, into buffers that stay in cache and that
// the instruction reads in order. The buffers are padded with zeros, so the
// inner loop needs no checks.

#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Schedule/Packing.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_STAGEPANELS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void stage(Emitter &b, Value tile, const Layout &layout, Position sizes,
           Point vector) {

  Scratch buffer{cast<VectorType>(tile.getType()).getElementType(),
                 getShape(tile), layout};
  Place place = buffer.getPlace(b, buffer.allocate(b), sizes);
  b.make<StoreOp>(tile, place, vector);
  // A second product of the same activations reads the same buffer.
  tile.replaceUsesWithIf(
      b.make<LoadOp>(place, buffer.shape),
      [](OpOperand &use) { return isa<DotOp>(use.getOwner()); });
}

/// One row is as good where it is, if the steps cover it exactly.
bool isReadInPlace(Value lhs, int64_t step) {
  auto load = lhs.getDefiningOp<LoadOp>();
  if (load && load.getPlace().view.getScratch())
    return true;
  if (!load || getShape(lhs)[kRow] != 1)
    return false;
  std::optional<int64_t> depth =
      getConstantIntValue(load.getPlace().view.getColumns());
  return depth && *depth % step == 0;
}

void stagePanels(DotOp dot) {
  Schedule schedule = getPlanAround(dot);
  if (schedule.isForGpu())
    return;
  Emitter b(dot);
  InstructionInfo info = dot.getInstruction().getInfo();
  int64_t lanes = info.shape[kColumn], step = kStepsPerLoad * info.depth;
  Position sizes = getUsefulSizes(b, dot->getParentOp(), getShape(dot));
  Value depth = dot.getDepth() ? b.roundUp(dot.getDepth(), step)
                               : b.index(getShape(dot.getLhs())[kColumn]);

  if (!isReadInPlace(dot.getLhs(), step))
    stage(b, dot.getLhs(), Layout::rowMajor(), {sizes[kRow], depth},
          {1, lanes * info.depth});
  if (schedule.copy == CopyMethod::Plain)
    stage(b, dot.getRhs(),
          getPanelLayout(lanes * schedule.registers[kColumn], info.depth,
                         getElementBits(info.rhsElement)),
          {sizes[kColumn], depth}, {lanes, step});
}

struct StagePanels : impl::StagePanelsBase<StagePanels> {
  void runOnOperation() override {
    llvm::for_each(collect<DotOp>(getOperation()), stagePanels);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
