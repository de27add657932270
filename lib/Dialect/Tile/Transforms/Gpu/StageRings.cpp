// Gives each load of a product's K loop a buffer in shared memory with one slot
// per stage. The loop then fills a slot and uses it. It is still sequential:
// later passes let the filling run ahead.

#include "Transfer.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_STAGERINGS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Moves `op`, and what it needs from its block, in front of `anchor`.
void hoist(Operation *op, Operation *anchor) {
  if (!op || op->getBlock() != anchor->getBlock() ||
      op->isBeforeInBlock(anchor))
    return;
  for (Value operand : op->getOperands())
    hoist(operand.getDefiningOp(), anchor);
  op->moveBefore(anchor);
}

/// A ring and its buffers. Batches of loads that take turns in it share those.
class Ring {
public:
  Ring(KernelOp kernel, int64_t slots) : kernel(kernel), slots(slots) {}

  /// Sends `transfers` through a slot, which is held until after `lastUse`.
  void stage(ArrayRef<Transfer> transfers, Operation *lastUse) {
    if (!ring)
      ring = Emitter(kernel.getLoc(), OpBuilder::atBlockBegin(kernel.getBody()))
                 .make<RingOp>(slots);
    LoadOp start = transfers.front().getLoads().front();
    for (const Transfer &transfer : transfers)
      for (Value operand : transfer.getLoads().front()->getOperands())
        hoist(operand.getDefiningOp(), start);

    Emitter b(start);
    Value free = b.make<AcquireOp>(ring);
    for (auto [position, transfer] : llvm::enumerate(transfers))
      transfer.fill(b, getSlot(b, position, transfer.getBuffer(), free));
    b.make<CommitOp>(ring, Value());
    Value full = b.make<WaitOp>(ring);
    for (auto [position, transfer] : llvm::enumerate(transfers))
      transfer.serve(b, getSlot(b, position, transfer.getBuffer(), full));
    b.setInsertionPointAfter(lastUse);
    b.make<ReleaseOp>(ring);
  }

private:
  Value getSlot(Emitter &b, size_t position, const Scratch &buffer,
                Value slot) {
    Value &memory =
        buffers[{position, buffer.countBytes(), buffer.swizzle.width}];
    if (!memory)
      memory = buffer.allocateShared(b, slots);
    return b.advance(memory, b.mul(slot, buffer.countSlotBytes()));
  }

  KernelOp kernel;
  int64_t slots;
  Value ring;
  DenseMap<std::tuple<size_t, int64_t, int64_t>, Value> buffers;
};

std::vector<Transfer> planTransfers(scf::ForOp loop) {
  std::vector<Transfer> transfers;
  bool isWeights = false, sharesRows = false;
  // Each side's data comes first, and its grids follow.
  for (auto load : loop.getOps<LoadOp>()) {
    isWeights |= !transfers.empty() && !load.getBlock();
    if (!load.getBlock())
      sharesRows =
          load.getPlace().view.getLayout().digits != Layout::rowMajor().digits;
    if (llvm::none_of(transfers, [&](Transfer &transfer) {
          return transfer.tryToServe(load);
        }))
      transfers.emplace_back(load, isWeights, sharesRows);
  }
  return transfers;
}

/// Keeps a finished sum in shared memory while the next K loop runs. Each
/// thread reads back what it wrote, so nothing needs to wait.
void park(Value sum) {
  Emitter b(sum.getDefiningOp());
  b.setInsertionPointAfterValue(sum);
  Point shape = getShape(sum);
  Scratch buffer{b.getF32Type(), {shape[kRow], shape[kColumn] + kSumPadding}};
  auto store =
      b.make<StoreOp>(sum, buffer.getPlace(b, buffer.allocateShared(b, 1)));
  sum.replaceAllUsesExcept(b.make<LoadOp>(store.getPlace(), shape), store);
}

LogicalResult stageKernel(KernelOp kernel) {
  Schedule schedule = kernel.getPlan();
  if (!schedule.isForGpu())
    return success();
  llvm::SetVector<Operation *> loops;
  for (auto dot : collect<DotOp>(kernel)) {
    if (!isa<scf::ForOp>(dot->getParentOp()) || !findSource<LoadOp>(dot))
      return dot.emitOpError("must multiply loads inside a K loop");
    loops.insert(dot->getParentOp());
  }

  Ring ring(kernel, schedule.getLhsStages()), weights(kernel, schedule.stages);
  for (Operation *op : loops) {
    auto loop = cast<scf::ForOp>(op);
    std::vector<Transfer> transfers = planTransfers(loop);
    ArrayRef<Transfer> rest = transfers;
    if (schedule.gating == Gating::Shared) {
      auto isData = [](const Transfer &transfer) {
        return !LoadOp(transfer.getLoads().front()).getBlock();
      };
      for (Value sum : llvm::reverse(loop.getYieldedValues())) {
        size_t count =
            llvm::find_if(llvm::reverse(rest), isData) - rest.rbegin() + 1;
        weights.stage(rest.take_back(count), sum.getDefiningOp());
        rest = rest.drop_back(count);
      }
    }
    ring.stage(rest, loop.getBody()->getTerminator()->getPrevNode());
    if (op != loops.back())
      park(loop.getResult(0));
  }
  return success();
}

struct StageRings : impl::StageRingsBase<StageRings> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), stageKernel)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
