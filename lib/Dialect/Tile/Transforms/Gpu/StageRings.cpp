// Gives each load of a product's K loop a buffer in shared memory with one slot
// per stage. The loop then fills a slot and uses it. It is still sequential:
// later passes let the filling run ahead.

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_STAGERINGS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// The tensor cores and ldmatrix read rows of this many bytes without
/// conflicts.
constexpr int64_t kSwizzleBytes = 128;

bool isData(LoadOp load) {
  return llvm::any_of(load->getUsers(), llvm::IsaPred<DotOp>);
}

std::optional<Engine> chooseEngine(LoadOp load, bool isLhs,
                                   const Schedule &schedule) {
  if (schedule.copy == CopyMethod::Plain)
    return std::nullopt;
  // cp.async takes scales in any order and with any stride, which TMA does not.
  if (!isData(load))
    return load.getPlace().view.getBits() == 32 ? std::optional(Engine::Async)
                                                : std::nullopt;
  if (schedule.copy == CopyMethod::Async)
    return Engine::Async;
  return schedule.cluster > 1 && isLhs ? Engine::Multicast : Engine::Tma;
}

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

  /// Sends `loads` through a slot, which is held until after `lastUse`.
  void stage(ArrayRef<LoadOp> loads, LoadOp lhs, Operation *lastUse) {
    if (!ring)
      ring = Emitter(kernel.getLoc(), OpBuilder::atBlockBegin(kernel.getBody()))
                 .make<RingOp>(slots);
    Emitter b(loads.front());
    b.setInsertionPointAfter(loads.front());
    auto acquire = b.make<AcquireOp>(ring);
    SmallVector<StoreOp> copies;
    for (auto [position, each] : llvm::enumerate(loads)) {
      LoadOp load = each;
      hoist(load, acquire);
      b.setInsertionPointAfter(copies.empty() ? acquire.getOperation()
                                              : copies.back());
      copies.push_back(
          b.make<StoreOp>(load, getSlot(b, position, load, acquire)));
      copies.back().setEngine(
          chooseEngine(load, load == lhs, kernel.getPlan()));
    }
    b.make<CommitOp>(ring);

    Value full = b.make<WaitOp>(ring);
    for (auto [position, copy] : llvm::enumerate(copies)) {
      LoadOp load = loads[position];
      load.getResult().replaceAllUsesExcept(
          b.make<LoadOp>(getSlot(b, position, load, full), getShape(load)),
          copy);
    }
    b.setInsertionPointAfter(lastUse);
    b.make<ReleaseOp>(ring);
  }

private:
  Place getSlot(Emitter &b, size_t position, LoadOp load, Value slot) {
    Scratch buffer{load.getType().getElementType(), getShape(load)};
    if (isData(load))
      buffer.swizzle = {kSwizzleBytes};
    Value &memory = buffers[{position, load.getType()}];
    if (!memory)
      memory = buffer.allocateShared(b, slots);
    return buffer.getPlace(b,
                           b.advance(memory, b.mul(slot, buffer.countBytes())));
  }

  KernelOp kernel;
  int64_t slots;
  Value ring;
  DenseMap<std::pair<size_t, Type>, Value> buffers;
};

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
    if (!isa<scf::ForOp>(dot->getParentOp()) ||
        !dot.getLhs().getDefiningOp<LoadOp>() ||
        !dot.getRhs().getDefiningOp<LoadOp>())
      return dot.emitOpError("must multiply two loads inside a K loop");
    loops.insert(dot->getParentOp());
  }

  Ring ring(kernel, schedule.getLhsStages()), weights(kernel, schedule.stages);
  for (Operation *op : loops) {
    auto loop = cast<scf::ForOp>(op);
    auto loads = llvm::to_vector(loop.getOps<LoadOp>());
    auto lhs = (*loop.getOps<DotOp>().begin()).getLhs().getDefiningOp<LoadOp>();
    ArrayRef<LoadOp> rest = loads;
    if (schedule.gating == Gating::Shared) {
      // Each weight's data is followed by its scales.
      for (Value sum : llvm::reverse(loop.getYieldedValues())) {
        size_t count =
            llvm::find_if(llvm::reverse(rest), isData) - rest.rbegin() + 1;
        weights.stage(rest.take_back(count), lhs, sum.getDefiningOp());
        rest = rest.drop_back(count);
      }
    }
    ring.stage(rest, lhs, loop.getBody()->getTerminator()->getPrevNode());
    if (op != loops.back())
      park(loop.getResult(0));
  }
  return success();
}

struct StageRings : impl::StageRingsBase<StageRings> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), stageKernel)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
