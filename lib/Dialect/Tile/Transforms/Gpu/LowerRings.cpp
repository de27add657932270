// Gives each slot of a ring two mbarriers, one that says it is full and one
// that says it is free. Each side keeps a slot number, and a phase that flips
// whenever that wraps. Also sends the warps of each role down their own branch.

#include "Barriers.h"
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
        producer(b, 1), consumer(b, 0), releaser(b, 0) {}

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
    hasRoles = (*commit)->getParentOfType<RolesOp>() != nullptr;
    for (Operation *op : actions) {
      if (auto each = dyn_cast<CommitOp>(op)) {
        contents.tma |= each.getTmaBytes() != 0;
        contents.asyncCopies |= each.getAsyncCopies();
        contents.stores |= each.getStores();
      }
    }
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
    if (schedule.cluster > 1 || (schedule.split > 1 && schedule.persistent))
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

  void arrive(Value barrier) {
    emitAsm(b, "mbarrier.arrive.shared.b64 _, [$0];", "r,~{memory}", nullptr,
            toSharedAddress(b, barrier));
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
    barriers = b.make<AllocOp>(b.getType<LLVM::LLVMPointerType>(kSharedMemory),
                               2 * slots * kBarrierBytes, kBarrierBytes);
    int64_t fillers =
        hasRoles ? countCopyingThreads(schedule) : schedule.getComputeThreads();
    int64_t toFill = (contents.tma ? 1 : 0) +
                     (contents.asyncCopies ? fillers : 0) +
                     (contents.stores ? fillers : 0);
    int64_t toFree = schedule.getComputeThreads();
    if (schedule.cluster > 1)
      toFree += toFree / kWarpSize;
    Value thread = b.make<NVVM::ThreadIdXOp>(b.getI32Type());
    b.when(b.eq(thread, 0), [&] {
      for (int64_t slot : llvm::seq(slots))
        for (bool isFull : {true, false})
          b.make<NVVM::MBarrierInitOp>(getBarrier(b.i32(slot), isFull),
                                       b.i32(isFull ? toFill : toFree),
                                       Value());
      if (schedule.copy == CopyMethod::Tma || schedule.split > 1)
        b.make<NVVM::FenceMbarrierInitOp>();
    });
    synchronize();
  }

  Value waitForSlot(const Cursor &cursor, bool isFull) {
    Value slot = cursor.getSlot(b);
    waitForPhase(b,
                 target.computeCapability >= 90 ? "try_wait.parity"
                                                : "test_wait.parity",
                 getBarrier(slot, isFull), cursor.getPhase(b));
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
        Value bytes = b.i32(static_cast<int64_t>(op.getTmaBytes()));
        if (op.getSkipped())
          bytes = b.sub(bytes, b.zext(op.getSkipped(), b.getI32Type()));
        arriveAndExpect(b, full, bytes);
      });
    if (op.getAsyncCopies())
      b.make<NVVM::CpAsyncMBarrierArriveOp>(full, /*noinc=*/true);
    // Each filling of a slot must count the same arrivals.
    bool fillsAll = !hasRoles || !hasTmaWarp(schedule),
         fillsRest = fillsAll || !op.getTmaBytes();
    if (fillsAll && contents.tma && !op.getTmaBytes())
      Threads::around(op).elect(b, [&] { arrive(full); });
    if (fillsRest && contents.asyncCopies && !op.getAsyncCopies())
      arrive(full);
    if (fillsRest && contents.stores) {
      if (schedule.instruction == InstructionKind::Wgmma)
        fenceAsyncProxy(b);
      arrive(full);
    }
    producer.advance(b, slots);
  }

  void lower(WaitOp op) {
    op.replaceAllUsesWith(waitForSlot(consumer, true));
    consumer.advance(b, slots);
    // What cp.async writes has landed only now.
    if (schedule.instruction == InstructionKind::Wgmma &&
        schedule.copy == CopyMethod::Async)
      fenceAsyncProxy(b);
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

  void lower(ReleaseOp op) {
    // The arithmetic on the last partial sums need not hold the slot.
    Operation *lastUse = op->getPrevNode();
    while (isMemoryEffectFree(lastUse))
      lastUse = lastUse->getPrevNode();
    b.setInsertionPointAfter(lastUse);
    Value free = getBarrier(releaser.getSlot(b), false);
    // One lane could speak for its warp. That is no faster, and racecheck
    // cannot follow it.
    arrive(free);
    if (schedule.cluster > 1)
      arriveAtPeer(free);
    releaser.advance(b, slots);
  }

  Emitter b;
  RingOp ring;
  const Target &target;
  Schedule schedule;
  int64_t slots;
  /// A consumer may wait for the next slot before it releases the last.
  Cursor producer, consumer, releaser;
  Value barriers;
  bool hasRoles = false;
  /// The kinds of copy that fill a slot.
  struct {
    bool tma = false, asyncCopies = false, stores = false;
  } contents;
};

void lowerRoles(RolesOp roles) {
  Emitter b(roles);
  Schedule schedule = getPlanAround(roles);
  auto trade = [&](int64_t registers, NVVM::SetMaxRegisterAction action) {
    if (schedule.tradesRegisters())
      b.make<NVVM::SetMaxRegisterOp>(registers, action);
  };
  auto enter = [&](Region &role) {
    b.getBlock()->getOperations().splice(b.getInsertionPoint(),
                                         role.front().getOperations());
  };
  Value warp = getUniformWarp(b);
  int64_t consumers = schedule.getComputeThreads() / kWarpSize;
  b.when(
      b.lt(warp, consumers),
      [&] {
        trade(schedule.getRegisterLimit(),
              NVVM::SetMaxRegisterAction::increase);
        enter(roles.getConsumer());
      },
      [&] {
        trade(schedule.getProducerRegisters(),
              NVVM::SetMaxRegisterAction::decrease);
        b.when(b.lt(warp, consumers + schedule.copiers),
               [&] { enter(roles.getProducer()); });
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
