// Gives each stage of a `qtile.pipeline` a "full" and an "empty" mbarrier. The
// producer and the consumer each keep a stage index, and a phase bit that flips
// whenever the index wraps.
//
//   producer_acquire   wait for empty[stage]
//   producer_commit    arrive on full[stage], once for each kind of copy
//   consumer_wait      wait for full[stage]
//   consumer_release   arrive on empty[stage]
//   consumer_skip      only move the consumer's index and phase
//
// For a warp that issues `tcgen05` MMAs, the tensor core makes one arrival when
// those have finished.

#include "Barriers.h"
#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERPIPELINES
#include "Passes.h.inc"

namespace {

/// The producer's or the consumer's stage and phase. LLVM keeps it in
/// registers.
struct Cursor {
  Cursor(Emitter &b, int64_t firstPhase)
      : stage(allocateLocal(b, b.getI32Type())),
        phase(allocateLocal(b, b.getI32Type())) {
    b.make<LLVM::StoreOp>(b.i32(0), stage);
    b.make<LLVM::StoreOp>(b.i32(firstPhase), phase);
  }
  Value getStage(Emitter &b) const {
    return b.make<LLVM::LoadOp>(b.getI32Type(), stage);
  }
  Value getPhase(Emitter &b) const {
    return b.make<LLVM::LoadOp>(b.getI32Type(), phase);
  }
  void advance(Emitter &b, int64_t stages) const {
    Value next = b.add(getStage(b), 1), wraps = b.eq(next, stages);
    b.make<LLVM::StoreOp>(b.select(wraps, 0, next), stage);
    b.make<LLVM::StoreOp>(b.bitXor(getPhase(b), b.zext(wraps, b.getI32Type())),
                          phase);
  }
  void skip(Emitter &b, Value count, int64_t stages) const {
    Value next = b.add(getStage(b), b.zext(count, b.getI32Type()));
    b.make<LLVM::StoreOp>(b.rem(next, stages), stage);
    Value flips = b.bitAnd(b.div(next, stages), 1);
    b.make<LLVM::StoreOp>(b.bitXor(getPhase(b), flips), phase);
  }

  Value stage, phase;
};

template <typename Op, typename Root>
bool contains(Root &root) {
  return root.walk([](Op) { return WalkResult::interrupt(); }).wasInterrupted();
}

bool issuesMmas(Region &role) { return contains<Tcgen05DotOp>(role); }

class PipelineLowering {
public:
  PipelineLowering(PipelineOp pipeline, const Architecture &architecture)
      : b(pipeline), pipeline(pipeline), architecture(architecture),
        schedule(getSchedule(pipeline)),
        stages(static_cast<int64_t>(pipeline.getStages())),
        // A new barrier counts as having finished phase 1, so all stages are
        // free.
        producer(b, 1), consumer(b, 0), releaser(b, 0) {}

  LogicalResult run() {
    // In program order, so that the output does not depend on use lists.
    SmallVector<Operation *> actions;
    pipeline->getParentOp()->walk([&](Operation *op) {
      if (llvm::is_contained(op->getOperands(), pipeline.getResult()))
        actions.push_back(op);
    });
    auto *commit = llvm::find_if(actions, llvm::IsaPred<ProducerCommitOp>);
    if (commit == actions.end())
      return pipeline.emitOpError("is never filled");
    for (Operation *op : actions) {
      if (auto each = dyn_cast<ProducerCommitOp>(op)) {
        Contents &contents = producers[&getRole(op)];
        contents.tma |= each.getBulkBytes() != 0;
        contents.asyncCopies |= each.getAsyncCopies();
        contents.stores |= each.getStores();
        isMulticast |= each.getMulticast();
        holdsAccumulators |= issuesMmas(getRole(op));
      } else if (isa<ConsumerReleaseOp>(op)) {
        consumers.insert(&getRole(op));
      }
    }
    initialize();
    for (Operation *op : actions) {
      b.setInsertionPoint(op);
      llvm::TypeSwitch<Operation *>(op)
          .Case<ProducerAcquireOp, ProducerBarrierOp, ProducerCommitOp,
                ConsumerWaitOp, ConsumerReleaseOp, ConsumerSkipOp>(
              [&](auto action) { lower(action); });
      op->erase();
    }
    // No block may leave while its peer can still signal its barriers.
    b.setInsertionPointToEnd(pipeline->getBlock());
    if (schedule.cluster > 1 || (schedule.splitK > 1 && schedule.persistent))
      synchronize();
    pipeline.erase();
    return success();
  }

private:
  Value getBarrier(Value stage, bool isFull) {
    Value offset = b.mul(b.zext(stage, b.getIndexType()), kBarrierBytes);
    return b.advance(b.advance(barriers, offset),
                     isFull ? 0 : stages * kBarrierBytes);
  }

  void arrive(Value barrier) {
    emitAsm(b, "mbarrier.arrive.shared.b64 _, [$0];", "r,~{memory}", nullptr,
            toSharedAddress(b, barrier));
  }

  /// The thread that is elected is always the same, and so issued the MMAs.
  void arriveAfterMmas(Operation *op, Value barrier) {
    Threads::around(op).elect(
        b, [&] { b.make<NVVM::Tcgen05CommitOp>(barrier, Value()); });
  }

  void synchronize() {
    if (schedule.getClusterSize() == 1) {
      b.make<NVVM::Barrier0Op>();
      return;
    }
    // Only mbarriers are shared, and those have a fence of their own.
    b.make<NVVM::ClusterArriveRelaxedOp>(UnitAttr());
    b.make<NVVM::ClusterWaitOp>(UnitAttr());
  }

  void initialize() {
    barriers =
        b.make<AllocOp>(b.getType<LLVM::LLVMPointerType>(kSharedMemory),
                        countPipelineBarrierBytes(stages), kBarrierBytes);
    int64_t toFill = holdsAccumulators, toEmpty = 0;
    for (auto [role, contents] : producers)
      toFill += contents.tma +
                (contents.asyncCopies + contents.stores) * countThreads(*role);
    for (Region *role : consumers)
      toEmpty += issuesMmas(*role) ? 1 : countThreads(*role);
    if (isMulticast)
      toEmpty += toEmpty / kWarpSize;
    Value thread = b.make<NVVM::ThreadIdXOp>(b.getI32Type());
    b.when(b.eq(thread, 0), [&] {
      for (int64_t stage : llvm::seq(stages))
        for (bool isFull : {true, false})
          b.make<NVVM::MBarrierInitOp>(
              getBarrier(b.i32(stage), isFull),
              b.i32(std::max<int64_t>(isFull ? toFill : toEmpty, 1)), Value());
      if (schedule.copy == CopyMethod::Bulk || schedule.splitK > 1)
        b.make<NVVM::FenceMbarrierInitOp>();
    });
    synchronize();
  }

  Value waitForStage(const Cursor &cursor, bool isFull) {
    Value stage = cursor.getStage(b);
    Value barrier = getBarrier(stage, isFull), phase = cursor.getPhase(b);
    waitForPhaseIn(b, pipeline,
                   architecture.hasClusters ? "try_wait.parity"
                                            : "test_wait.parity",
                   barrier, phase);
    return b.zext(stage, b.getIndexType());
  }

  void lower(ProducerAcquireOp op) {
    // Where TMA alone fills the stages, nothing waits for the producer's other
    // warps. One that fell two phases behind would wait forever.
    Region &role = getRole(op);
    auto [tma, asyncCopies, stores] = producers[&role];
    if (!tma || asyncCopies || stores || !schedule.warpSpecialized ||
        endsInTmaWarp(role) || countThreads(role) == kWarpSize) {
      op.replaceAllUsesWith(waitForStage(producer, false));
      return;
    }
    b.when(b.eq(Threads::around(op).warp, 0),
           [&] { waitForStage(producer, false); });
    op.replaceAllUsesWith(b.zext(producer.getStage(b), b.getIndexType()));
  }

  void lower(ProducerBarrierOp op) {
    op.replaceAllUsesWith(getBarrier(producer.getStage(b), true));
  }

  void lower(ProducerCommitOp op) {
    Value full = getBarrier(producer.getStage(b), true);
    if (holdsAccumulators)
      arriveAfterMmas(op, full);
    if (op.getBulkBytes())
      Threads::around(op).elect(b, [&] {
        Value bytes = b.i32(static_cast<int64_t>(op.getBulkBytes()));
        if (op.getSkipped())
          bytes = b.sub(bytes, b.zext(op.getSkipped(), b.getI32Type()));
        arriveAndExpect(b, full, bytes);
      });
    if (op.getAsyncCopies())
      b.make<NVVM::CpAsyncMBarrierArriveOp>(full, /*noinc=*/true);
    // Every commit must make the same number of arrivals.
    Region &role = getRole(op);
    Contents contents = producers[&role];
    bool fillsAll = !endsInTmaWarp(role),
         fillsRest = fillsAll || !op.getBulkBytes();
    if (fillsAll && contents.tma && !op.getBulkBytes())
      Threads::around(op).elect(b, [&] { arrive(full); });
    if (fillsRest && contents.asyncCopies && !op.getAsyncCopies())
      arrive(full);
    if (fillsRest && contents.stores) {
      if (schedule.uses<WgmmaAttr>() || usesTcgen05(schedule))
        fenceAsyncProxy(b);
      arrive(full);
    }
    producer.advance(b, stages);
  }

  /// Beside TMA, rows that are gathered come by cp.async. Unlike scales, they
  /// bypass L1.
  bool copiesDataByThreads() const {
    return schedule.copy == CopyMethod::Async ||
           llvm::any_of(collect<NVVM::CpAsyncOp>(pipeline->getParentOp()),
                        [](NVVM::CpAsyncOp copy) {
                          return copy.getModifier() ==
                                 NVVM::LoadCacheModifierKind::CG;
                        });
  }

  void lower(ConsumerWaitOp op) {
    op.replaceAllUsesWith(waitForStage(consumer, true));
    consumer.advance(b, stages);
    // What cp.async writes has landed only now.
    if (schedule.uses<WgmmaAttr>() && copiesDataByThreads())
      fenceAsyncProxy(b);
  }

  void lower(ConsumerSkipOp op) {
    for (const Cursor *cursor : {&consumer, &releaser})
      cursor->skip(b, op.getCount(), stages);
  }

  /// One lane of each warp tells the other block of the cluster.
  void arriveAtPeer(Value barrier) {
    b.make<NVVM::SyncWarpOp>(b.i32(-1));
    Value peer = b.bitXor(b.make<NVVM::ClusterId>(b.getI32Type()), 1);
    emitAsm(b,
            "{\n.reg .pred p;\n.reg .b32 theirs;\nsetp.eq.u32 p, $1, 0;\n"
            "mapa.shared::cluster.u32 theirs, $0, $2;\n"
            "@p mbarrier.arrive.shared::cluster.b64 _, [theirs];\n}",
            "r,r,r,~{memory}", nullptr,
            {toSharedAddress(b, barrier),
             b.make<NVVM::LaneIdOp>(b.getI32Type()), peer});
  }

  void lower(ConsumerReleaseOp op) {
    // The arithmetic on the last partial accumulators need not hold the stage.
    Operation *lastUse = op->getPrevNode();
    while (isMemoryEffectFree(lastUse))
      lastUse = lastUse->getPrevNode();
    // Nor need the stores of an epilogue hold tensor memory.
    if (holdsAccumulators)
      for (Operation &earlier :
           llvm::make_range(op->getBlock()->begin(), op->getIterator()))
        lastUse = contains<Tcgen05LdOp>(earlier) ? &earlier : lastUse;
    b.setInsertionPointAfter(lastUse);
    Value empty = getBarrier(releaser.getStage(b), false);
    // One lane could speak for its warp. That is no faster, and racecheck
    // cannot follow it.
    if (issuesMmas(getRole(op)))
      arriveAfterMmas(op, empty);
    else
      arrive(empty);
    if (isMulticast)
      arriveAtPeer(empty);
    releaser.advance(b, stages);
  }

  Emitter b;
  PipelineOp pipeline;
  const Architecture &architecture;
  const Schedule &schedule;
  int64_t stages;
  /// A consumer may wait for the next stage before it releases the last.
  Cursor producer, consumer, releaser;
  Value barriers;
  /// Whether the stages are in tensor memory, and MMAs fill them.
  bool holdsAccumulators = false;
  /// Whether the cluster's other block fills them too. Only that keeps it in
  /// step, so that it cannot free one stage twice in a phase.
  bool isMulticast = false;
  /// The kinds of copy with which a role fills a stage.
  struct Contents {
    bool tma = false, asyncCopies = false, stores = false;
  };
  DenseMap<Region *, Contents> producers;
  DenseSet<Region *> consumers;
};

struct LowerPipelines : impl::LowerPipelinesBase<LowerPipelines> {

  void runOnOperation() override {
    const Architecture *architecture = findArchitecture(getOperation());
    if (!architecture ||
        failed(
            rewriteEach<PipelineOp>(getOperation(), [&](PipelineOp pipeline) {
              return PipelineLowering(pipeline, *architecture).run();
            })))
      return signalPassFailure();

    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
