// Gives each slot of a ring two mbarriers, one that says it is full and one
// that says it is free. Each side keeps a slot number, and a phase that flips
// whenever that wraps. Also sends the warps of each role down their own branch.

#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERRINGS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

constexpr int64_t kBarrierBytes = 8;

/// One side's place in the ring. LLVM keeps it in registers.
struct Cursor {
  Cursor(Emitter &b, int64_t firstPhase)
      : slot(allocateLocal(b, b.getI32Type())),
        phase(allocateLocal(b, b.getI32Type())) {
    b.make<LLVM::StoreOp>(b.i32(0), slot);
    b.make<LLVM::StoreOp>(b.i32(firstPhase), phase);
  }
  Value getSlot(Emitter &b) const {
    return b.make<LLVM::LoadOp>(b.getI32Type(), slot);
  }
  Value getPhase(Emitter &b) const {
    return b.make<LLVM::LoadOp>(b.getI32Type(), phase);
  }
  void advance(Emitter &b, int64_t slots) const {
    Value next = b.add(getSlot(b), 1), wraps = b.eq(next, slots);
    b.make<LLVM::StoreOp>(b.select(wraps, 0, next), slot);
    b.make<LLVM::StoreOp>(b.bitXor(getPhase(b), b.zext(wraps, b.getI32Type())),
                          phase);
  }

  Value slot, phase;
};

class RingLowering {
public:
  RingLowering(RingOp ring, const Target &target)
      : b(ring), ring(ring), target(target), schedule(getPlanAround(ring)),
        slots(static_cast<int64_t>(ring.getSlots())),
        // A new barrier counts as having finished phase 1, so all slots are
        // free.
        producer(b, 1), consumer(b, 0) {}

  LogicalResult run() {
    // In program order, so that the output does not depend on use lists.
    SmallVector<Operation *> actions;
    ring->getParentOp()->walk([&](Operation *op) {
      if (llvm::is_contained(op->getOperands(), ring.getResult()))
        actions.push_back(op);
    });
    auto *commit = llvm::find_if(actions, llvm::IsaPred<CommitOp>);
    if (commit == actions.end())
      return ring.emitOpError("is never filled");
    contents = cast<CommitOp>(*commit);
    initialize();
    for (Operation *op : actions) {
      b.setInsertionPoint(op);
      llvm::TypeSwitch<Operation *>(op)
          .Case<AcquireOp, BarrierOp, CommitOp, WaitOp, ReleaseOp>(
              [&](auto action) { lower(action); });
      op->erase();
    }
    // No block may leave while its peer can still signal its barriers.
    b.setInsertionPointToEnd(ring->getBlock());
    if (schedule.cluster > 1)
      synchronize();
    ring.erase();
    return success();
  }

private:
  Value getBarrier(Value slot, bool isFull) {
    Value offset = b.mul(b.zext(slot, b.getIndexType()), kBarrierBytes);
    return b.advance(b.advance(barriers, offset),
                     isFull ? 0 : slots * kBarrierBytes);
  }

  /// Otherwise one lane speaks for its warp. That is as sound, but racecheck
  /// sees the order among the lanes only where wgmma's wait gives it.
  bool everyThreadReleases() const {
    return schedule.instruction != InstructionKind::Wgmma &&
           schedule.cluster == 1;
  }

  void arrive(Value barrier) {
    emitAsm(b, "mbarrier.arrive.shared.b64 _, [$0];", "r,~{memory}", nullptr,
            toInteger(barrier));
  }

  Value toInteger(Value barrier) {
    return b.make<LLVM::PtrToIntOp>(b.getI32Type(), barrier);
  }

  void synchronize() {
    if (schedule.cluster == 1) {
      b.make<NVVM::Barrier0Op>();
      return;
    }
    b.make<NVVM::ClusterArriveOp>(UnitAttr());
    b.make<NVVM::ClusterWaitOp>(UnitAttr());
  }

  void initialize() {
    barriers = b.make<AllocOp>(b.getType<LLVM::LLVMPointerType>(kSharedMemory),
                               2 * slots * kBarrierBytes, kBarrierBytes);
    int64_t fillers = contents->getParentOfType<RolesOp>()
                          ? kProducerThreads
                          : schedule.getComputeThreads();
    int64_t toFill = (contents.getTmaBytes() ? 1 : 0) +
                     (contents.getAsyncCopies() ? fillers : 0) +
                     (contents.getStores() ? fillers : 0);
    int64_t toFree = schedule.getComputeThreads();
    if (!everyThreadReleases())
      toFree = toFree / kWarpSize * schedule.cluster;
    Value thread = b.make<NVVM::ThreadIdXOp>(b.getI32Type());
    b.when(b.eq(thread, 0), [&] {
      for (int64_t slot : llvm::seq(slots))
        for (bool isFull : {true, false})
          b.make<NVVM::MBarrierInitOp>(getBarrier(b.i32(slot), isFull),
                                       b.i32(isFull ? toFill : toFree),
                                       Value());
      if (schedule.copy == CopyMethod::Tma)
        b.make<NVVM::FenceMbarrierInitOp>();
    });
    synchronize();
  }

  /// The loop is inside the assembly, because a branch that LLVM can see makes
  /// ptxas spill a large tile's accumulators.
  Value waitForSlot(const Cursor &cursor, bool isFull) {
    Value slot = cursor.getSlot(b);
    emitAsm(b,
            Twine("{\n.reg .pred done;\nAGAIN:\nmbarrier.") +
                (target.computeCapability >= 90 ? "try_wait" : "test_wait") +
                ".parity.shared.b64 done, [$0], $1;\n@!done bra AGAIN;\n}",
            "r,r,~{memory}", nullptr,
            {toInteger(getBarrier(slot, isFull)), cursor.getPhase(b)});
    return b.zext(slot, b.getIndexType());
  }

  void lower(AcquireOp op) {
    op.replaceAllUsesWith(waitForSlot(producer, false));
  }

  void lower(BarrierOp op) {
    op.replaceAllUsesWith(getBarrier(producer.getSlot(b), true));
  }

  void lower(CommitOp op) {
    Value full = getBarrier(producer.getSlot(b), true);
    if (op.getTmaBytes())
      Threads::around(op).elect(b, [&] {
        emitAsm(
            b, "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;",
            "r,r,~{memory}", nullptr,
            {toInteger(full), b.i32(static_cast<int64_t>(op.getTmaBytes()))});
      });
    if (op.getAsyncCopies())
      b.make<NVVM::CpAsyncMBarrierArriveOp>(full, /*noinc=*/true);
    if (op.getStores())
      arrive(full);
    producer.advance(b, slots);
  }

  void lower(WaitOp op) {
    op.replaceAllUsesWith(waitForSlot(consumer, true));
    // wgmma reads through another proxy than the one that threads write
    // through.
    if (schedule.instruction == InstructionKind::Wgmma &&
        schedule.copy != CopyMethod::Tma)
      emitAsm(b, "fence.proxy.async.shared::cta;", "~{memory}", nullptr, {});
  }

  /// One lane of each warp tells each block of the cluster.
  void arriveForWarp(Value barrier) {
    b.make<NVVM::SyncWarpOp>(b.i32(-1));
    StringRef arrival =
        schedule.cluster == 1
            ? "@p mbarrier.arrive.shared.b64 _, [$0];"
            : ".reg .b32 peer;\n"
              "@p mapa.shared::cluster.u32 peer, $0, $1;\n"
              "@p mbarrier.arrive.shared::cluster.b64 _, [peer];";
    emitAsm(b,
            "{\n.reg .pred p;\nsetp.lt.u32 p, $1, " + Twine(schedule.cluster) +
                ";\n" + arrival + "\n}",
            "r,r,~{memory}", nullptr,
            {toInteger(barrier), b.make<NVVM::LaneIdOp>(b.getI32Type())});
  }

  void lower(ReleaseOp op) {
    // The arithmetic on the last partial sums need not hold the slot.
    Operation *lastUse = op->getPrevNode();
    while (isMemoryEffectFree(lastUse))
      lastUse = lastUse->getPrevNode();
    b.setInsertionPointAfter(lastUse);
    Value free = getBarrier(consumer.getSlot(b), false);
    if (everyThreadReleases())
      arrive(free);
    else
      arriveForWarp(free);
    consumer.advance(b, slots);
  }

  Emitter b;
  RingOp ring;
  const Target &target;
  Schedule schedule;
  int64_t slots;
  Cursor producer, consumer;
  Value barriers;
  /// Any of the ring's commits: they all wait for the same kinds of copy.
  CommitOp contents;
};

void lowerRoles(RolesOp roles) {
  constexpr int64_t kRegisterFile = 65536, kProducerRegisters = 40;
  Emitter b(roles);
  Schedule schedule = getPlanAround(roles);
  int64_t threads = schedule.getThreads();
  int64_t consumers = schedule.getComputeThreads();
  // Threads start with equal shares, in eights. The producer hands over its
  // rest.
  int64_t share = kRegisterFile / threads / 8 * 8;
  int64_t raised = (share * threads - kProducerRegisters * kProducerThreads) /
                   consumers / 8 * 8;
  auto enter = [&](Region &role, NVVM::SetMaxRegisterAction action,
                   int64_t count) {
    if (share < 255)
      b.make<NVVM::SetMaxRegisterOp>(count, action);
    b.getBlock()->getOperations().splice(b.getInsertionPoint(),
                                         role.front().getOperations());
  };
  b.when(
      b.lt(getUniformWarp(b), consumers / kWarpSize),
      [&] {
        enter(roles.getConsumer(), NVVM::SetMaxRegisterAction::increase,
              raised);
      },
      [&] {
        enter(roles.getProducer(), NVVM::SetMaxRegisterAction::decrease,
              kProducerRegisters);
      });
  roles.erase();
}

struct LowerRings : impl::LowerRingsBase<LowerRings> {
  using Base::Base;

  void runOnOperation() override {
    const Target *machine = findTarget(getOperation(), target);
    if (!machine ||
        failed(rewriteEach<RingOp>(getOperation(), [&](RingOp ring) {
          return RingLowering(ring, *machine).run();
        })))
      return signalPassFailure();
    llvm::for_each(collect<RolesOp>(getOperation()), lowerRoles);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
