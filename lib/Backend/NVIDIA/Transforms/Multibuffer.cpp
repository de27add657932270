// Gives each load of a matmul's K loop a buffer in shared memory, with one copy
// for each pipeline stage. The loop stays sequential, and later passes let the
// producer's half run ahead.
//
//   %a = qtile.load %global      %empty = qtile.producer_acquire %pipeline
//   qtile.dot %a, ...       =>   qtile.store (load %global), %shared[%empty]
//                                qtile.producer_commit %pipeline
//                                %full = qtile.consumer_wait %pipeline
//                                qtile.dot (load %shared[%full]), ...
//                                qtile.consumer_release %pipeline

#include "../Schedule/SharedBuffers.h"
#include "OperandCopy.h"
#include "Passes.h"
#include "SharedMemory.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_MULTIBUFFER
#include "Passes.h.inc"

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

/// A pipeline and its buffers. Groups of loads that take turns in it share
/// those.
class BufferedPipeline {
public:
  BufferedPipeline(KernelOp kernel, int64_t stages)
      : kernel(kernel), stages(stages) {}

  /// Sends `copies` through a stage, which is held until after `lastUse`.
  void send(ArrayRef<OperandCopy> copies, Operation *lastUse) {
    if (!pipeline)
      pipeline =
          Emitter(kernel.getLoc(), OpBuilder::atBlockBegin(kernel.getBody()))
              .make<PipelineOp>(stages);
    LoadOp start = copies.front().getLoads().front();
    for (const OperandCopy &copy : copies)
      for (Value operand : copy.getLoads().front()->getOperands())
        hoist(operand.getDefiningOp(), start);

    Emitter b(start);
    Value empty = b.make<ProducerAcquireOp>(pipeline);
    for (auto [position, copy] : llvm::enumerate(copies))
      copy.fill(b, getStage(b, position, copy.getBuffer(), empty));
    b.make<ProducerCommitOp>(pipeline, Value());
    Value full = b.make<ConsumerWaitOp>(pipeline);
    for (auto [position, copy] : llvm::enumerate(copies))
      copy.serve(b, getStage(b, position, copy.getBuffer(), full));
    b.setInsertionPointAfter(lastUse);
    b.make<ConsumerReleaseOp>(pipeline);
  }

private:
  Value getStage(Emitter &b, size_t position, const TileBuffer &buffer,
                 Value stage) {
    Value &memory =
        buffers[{position, buffer.countBytes(), buffer.swizzle.width}];
    if (!memory)
      memory = allocateShared(b, buffer, stages);
    return b.advance(memory, b.mul(stage, countStageBytes(buffer)));
  }

  KernelOp kernel;
  int64_t stages;
  Value pipeline;
  DenseMap<std::tuple<size_t, int64_t, int64_t>, Value> buffers;
};

std::vector<OperandCopy> planCopies(scf::ForOp loop) {
  std::vector<OperandCopy> copies;
  bool sharesRows = false;
  // Each side's data comes first, and its scales and zero points follow.
  for (auto load : loop.getOps<LoadOp>()) {

    if (!load.getBlock())
      sharesRows = load.getPosition().view.getLayout().digits !=
                   Layout::rowMajor().digits;
    if (llvm::none_of(copies,
                      [&](OperandCopy &copy) { return copy.tryToServe(load); }))
      copies.emplace_back(load, sharesRows);
  }
  return copies;
}

/// Keeps a finished accumulator in shared memory while the next K loop runs.
/// Each thread reads back what it wrote, so nothing needs to wait.
void park(Value sum) {
  Emitter b(sum.getDefiningOp());
  b.setInsertionPointAfterValue(sum);
  Point shape = getShape(sum);
  TileBuffer buffer{b.getF32Type(), getAccumulatorBufferShape(shape)};
  auto store =
      b.make<StoreOp>(sum, buffer.getPosition(b, allocateShared(b, buffer, 1)));
  sum.replaceAllUsesExcept(b.make<LoadOp>(store.getPosition(), shape), store);
}

LogicalResult multibuffer(KernelOp kernel) {
  const Schedule &schedule = getSchedule(kernel);
  if (!schedule.isForGpu())
    return success();
  llvm::SetVector<Operation *> loops;
  for (auto dot : collect<DotOp>(kernel)) {
    if (!isa<scf::ForOp>(dot->getParentOp()) || !findSource<LoadOp>(dot))
      return dot.emitOpError("must multiply loads inside a K loop");
    loops.insert(dot->getParentOp());
  }

  BufferedPipeline pipeline(kernel, schedule.getLhsStages()),
      weights(kernel, schedule.stages);
  for (Operation *op : loops) {
    auto loop = cast<scf::ForOp>(op);
    std::vector<OperandCopy> copies = planCopies(loop);
    ArrayRef<OperandCopy> rest = copies;
    if (schedule.gating == Gating::Shared) {
      auto isData = [](const OperandCopy &copy) {
        return !LoadOp(copy.getLoads().front()).getBlock();
      };
      for (Value sum : llvm::reverse(loop.getYieldedValues())) {
        size_t count =
            llvm::find_if(llvm::reverse(rest), isData) - rest.rbegin() + 1;
        weights.send(rest.take_back(count), sum.getDefiningOp());
        rest = rest.drop_back(count);
      }
    }
    pipeline.send(rest, loop.getBody()->getTerminator()->getPrevNode());
    if (op != loops.back())
      park(loop.getResult(0));
  }
  return success();
}

struct Multibuffer : impl::MultibufferBase<Multibuffer> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), multibuffer)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
