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
  BufferedPipeline(KernelOp kernel, int64_t stages, int64_t operandBits)
      : kernel(kernel), stages(stages),
        buffers(getSchedule(kernel), operandBits) {}

  /// Sends `loads` through a stage, which is held until after `lastUse`.
  void send(ArrayRef<LoadOp> loads, Operation *lastUse) {
    if (!pipeline)
      pipeline =
          Emitter(kernel.getLoc(), OpBuilder::atBlockBegin(kernel.getBody()))
              .make<PipelineOp>(stages);
    std::vector<OperandCopy> copies;
    for (StageLayout &layout :
         buffers.add(llvm::map_to_vector<0>(loads, describeLoad)))
      copies.emplace_back(std::move(layout), loads);
    LoadOp start = loads.front();
    for (const OperandCopy &copy : copies)
      for (Value operand : copy.getFirstLoad()->getOperands())
        hoist(operand.getDefiningOp(), start);

    Emitter b(start);
    Value empty = b.make<ProducerAcquireOp>(pipeline);
    for (const OperandCopy &copy : copies)
      copy.fill(b, getStage(b, copy, empty));
    b.make<ProducerCommitOp>(pipeline, Value());
    Value full = b.make<ConsumerWaitOp>(pipeline);
    for (const OperandCopy &copy : copies)
      copy.serve(b, getStage(b, copy, full));
    b.setInsertionPointAfter(lastUse);
    b.make<ConsumerReleaseOp>(pipeline);
  }

private:
  Value getStage(Emitter &b, const OperandCopy &copy, Value stage) {
    Value &memory = memories[copy.getBufferIndex()];
    if (!memory)
      memory = allocateShared(b, copy.getBuffer(), stages);
    return b.advance(memory, b.mul(stage, countStageBytes(copy.getBuffer())));
  }

  KernelOp kernel;
  int64_t stages;
  StageBuffers buffers;
  Value pipeline;
  DenseMap<size_t, Value> memories;
};

/// Keeps a finished accumulator in shared memory while the next K loop runs.
/// Each thread reads back what it wrote, so nothing needs to wait.
void park(Value sum) {
  Emitter b(sum.getDefiningOp());
  b.setInsertionPointAfterValue(sum);
  Point shape = getShape(sum);
  TileBuffer buffer = getAccumulatorBuffer(b, shape);
  // Sums of integers are i32.
  buffer.element = cast<VectorType>(sum.getType()).getElementType();
  auto store =
      b.make<StoreOp>(sum, buffer.getPosition(b, allocateShared(b, buffer, 1)));
  sum.replaceAllUsesExcept(b.make<LoadOp>(store.getPosition(), shape), store);
}

LogicalResult multibuffer(KernelOp kernel) {
  const Schedule &schedule = getSchedule(kernel);
  if (!schedule.isForGpu())
    return success();
  // An instruction takes this many bits of each row.
  constexpr int64_t kDepthBits = 256;
  int64_t operandBits = 0;
  llvm::SetVector<Operation *> loops;
  for (auto dot : collect<DotOp>(kernel)) {
    if (!isa<scf::ForOp>(dot->getParentOp()) || !findSource<LoadOp>(dot))
      return dot.emitOpError("must multiply loads inside a K loop");
    loops.insert(dot->getParentOp());
    operandBits = kDepthBits / dot.getInstruction().getInfo().k;
  }

  BufferedPipeline pipeline(kernel, schedule.getLhsStages(), operandBits),
      weights(kernel, schedule.stages, operandBits);
  for (Operation *op : loops) {
    auto loop = cast<scf::ForOp>(op);
    auto loads = llvm::to_vector(loop.getOps<LoadOp>());
    ArrayRef<LoadOp> rest = loads;
    if (schedule.gating == Gating::Shared) {
      // Each product's weights are loaded after the product before.
      ValueRange sums = loop.getYieldedValues();
      for (size_t i : llvm::reverse(llvm::seq(sums.size()))) {
        auto isEarlier = [&](LoadOp load) {
          return i == 0 ? !load.getWeights()
                        : load->isBeforeInBlock(sums[i - 1].getDefiningOp());
        };
        size_t earlier = rest.take_while(isEarlier).size();
        weights.send(rest.drop_front(earlier), sums[i].getDefiningOp());
        rest = rest.take_front(earlier);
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
