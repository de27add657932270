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

struct Staged {
  Place getSlot(Emitter &b, Value slot) const {
    return buffer.getPlace(
        b, b.advance(memory, b.mul(slot, buffer.countBytes())),
        {b.index(buffer.shape[kRow]), b.index(buffer.shape[kColumn])});
  }

  LoadOp load;
  Scratch buffer;
  Value memory;
};

std::optional<Engine> chooseEngine(LoadOp load, DotOp dot,
                                   const Schedule &schedule) {
  // cp.async takes scales in any order and with any stride, which TMA does not.
  if (load != dot.getLhs().getDefiningOp() &&
      load != dot.getRhs().getDefiningOp())
    return load.getPlace().view.getBits() == 32 &&
                   schedule.copy != CopyMethod::Plain
               ? std::optional(Engine::Async)
               : std::nullopt;
  if (schedule.copy == CopyMethod::Async)
    return Engine::Async;
  if (schedule.copy != CopyMethod::Tma)
    return std::nullopt;
  return schedule.cluster > 1 && load == dot.getLhs().getDefiningOp()
             ? Engine::Multicast
             : Engine::Tma;
}

LogicalResult stageRing(DotOp dot) {
  Schedule schedule = getPlanAround(dot);
  if (!schedule.isForGpu())
    return success();
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  if (!loop || !dot.getLhs().getDefiningOp<LoadOp>() ||
      !dot.getRhs().getDefiningOp<LoadOp>())
    return dot.emitOpError("must multiply two loads inside a K loop");

  Emitter b(dot);
  b.setInsertionPointToStart(dot->getParentOfType<KernelOp>().getBody());
  Value ring = b.make<RingOp>(schedule.stages);
  SmallVector<Staged, 0> staged;
  for (auto load : loop.getBody()->getOps<LoadOp>()) {
    Scratch buffer{load.getType().getElementType(), getShape(load)};
    if (buffer.getStride() == kSwizzleBytes)
      buffer.swizzle = {kSwizzleBytes};
    staged.push_back(
        {load, buffer,
         b.make<AllocOp>(
             b.getType<LLVM::LLVMPointerType>(kSharedMemory),
             schedule.stages * buffer.countBytes(),
             std::max(buffer.swizzle.getPeriod(), Swizzle::kChunkBytes))});
  }

  b.setInsertionPointAfter(staged.back().load);
  Value free = b.make<AcquireOp>(ring);
  SmallVector<StoreOp> copies;
  for (const Staged &each : staged) {
    LoadOp load = each.load;
    copies.push_back(b.make<StoreOp>(load, each.getSlot(b, free)));
    copies.back().setEngine(chooseEngine(load, dot, schedule));
  }
  b.make<CommitOp>(ring);

  Value full = b.make<WaitOp>(ring);
  for (auto [each, copy] : llvm::zip(staged, copies))
    each.load.getResult().replaceAllUsesExcept(
        b.make<LoadOp>(each.getSlot(b, full), each.buffer.shape), copy);
  b.setInsertionPoint(loop.getBody()->getTerminator());
  b.make<ReleaseOp>(ring);
  return success();
}

struct StageRings : impl::StageRingsBase<StageRings> {
  void runOnOperation() override {
    if (failed(rewriteEach<DotOp>(getOperation(), stageRing)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
