// Lowers `qtile.split_k_reduce` through distributed shared memory. For each
// warp position, one block of the cluster owns the total. The same warp in
// every other block writes its partial tile into the owner's shared memory with
// `st.async`, and the owner adds the partial tiles in block order.
//
// Each warp has one mbarrier. In the owner it counts the bytes that have
// arrived. In the others it signals that the owner has read them.

#include "Barriers.h"
#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERSPLITK
#include "Passes.h.inc"

namespace {

constexpr int64_t kPerStore = 4, kStoreBytes = 16;

class SplitKLowering {
public:
  explicit SplitKLowering(SplitKReduceOp op)
      : op(op), b(op), schedule(getSchedule(op)), threads(Threads::around(op)) {
  }

  void run() {
    Value own = b.concat(llvm::to_vector(op.getParts()));
    partBytes = getLength(own) / kPerStore * kStoreBytes * kWarpSize;
    setUp();
    auto owners = static_cast<int64_t>(op.getOwners());
    Value block = b.make<NVVM::ClusterId>(b.getI32Type());
    Value owner = b.zext(b.rem(threads.warp, owners), b.getI32Type());
    Value isOwner = b.eq(block, owner);
    Value inbox =
        b.advance(buffer, b.add(b.mul(b.div(threads.warp, owners),
                                      (schedule.splitK - 1) * partBytes),
                                b.mul(threads.lane, kStoreBytes)));
    Value barrier = b.advance(barriers, b.mul(threads.warp, kBarrierBytes));
    Value parity = b.make<LLVM::LoadOp>(b.getI32Type(), phase);
    b.make<LLVM::StoreOp>(b.bitXor(parity, 1), phase);

    Value total = b.choose(
        isOwner, own.getType(),
        [&] { return receive(own, inbox, barrier, parity, block); },
        [&] {
          if (schedule.persistent)
            waitForPhase(b, kTest, barrier, b.bitXor(parity, 1));
          Value turn = b.sub(block, b.zext(b.gt(block, owner), b.getI32Type()));
          send(own, b.add(inBlock(inbox, owner), b.mul(turn, partBytes)),
               inBlock(barrier, owner));
          return own;
        });

    SmallVector<Value> results = {isOwner};
    int64_t length = getLength(op.getParts().front());
    for (int64_t first = 0; first < getLength(own); first += length)
      results.push_back(b.slice(total, first, length));
    replaceOp(op, results);
  }

private:
  static constexpr StringLiteral kTest = "try_wait.parity.acquire.cluster";

  /// The pipeline's initialization follows, and makes the whole cluster wait
  /// for this.
  void setUp() {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op->getParentOfType<KernelOp>().getBody());
    Type shared = b.getType<LLVM::LLVMPointerType>(kSharedMemory);
    int64_t warps = threads.count / kWarpSize;
    SplitKBuffers sizes(schedule, static_cast<int64_t>(op.getOwners()),
                        partBytes);
    buffer = b.make<AllocOp>(shared, sizes.partialTileBytes, kStoreBytes);
    barriers = b.make<AllocOp>(shared, sizes.barrierBytes, kBarrierBytes);
    phase = allocateLocal(b, b.getI32Type());
    b.make<LLVM::StoreOp>(b.i32(0), phase);
    b.when(b.eq(b.make<NVVM::ThreadIdXOp>(b.getI32Type()), 0), [&] {
      for (int64_t warp : llvm::seq(warps))
        b.make<NVVM::MBarrierInitOp>(b.advance(barriers, warp * kBarrierBytes),
                                     b.i32(1), Value());
    });
  }

  Value inBlock(Value pointer, Value block) {
    return emitPureAsm(b, "mapa.shared::cluster.u32 $0, $1, $2;", "=r,r,r",
                       b.getI32Type(), {toSharedAddress(b, pointer), block});
  }

  void send(Value accumulators, Value address, Value barrier) {
    SmallVector<Value> words =
        getElements(b, b.bitcast(accumulators, b.getI32Type()));
    for (int64_t i = 0; i < std::ssize(words); i += kPerStore)
      emitAsm(b,
              "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4."
              "b32 [$0], {$1, $2, $3, $4}, [$5];",
              "r,r,r,r,r,r,~{memory}", nullptr,
              {b.add(address, i / kPerStore * kStoreBytes * kWarpSize),
               words[i], words[i + 1], words[i + 2], words[i + 3], barrier});
  }

  /// The owner's own partial tile is added at its block's position in the
  /// order, so that the result does not depend on which block is the owner. The
  /// first two positions commute.
  Value addInOrder(Value own, Value inbox, Value block) {
    auto type = VectorType::get(kPerStore, getElementTypeOrSelf(own));
    SmallVector<Value> totals;
    for (int64_t first = 0; first < getLength(own); first += kPerStore) {
      Value total, mine = b.slice(own, first, kPerStore);
      for (int64_t turn : llvm::seq(schedule.splitK - 1)) {
        int64_t at = first / kPerStore * kStoreBytes * kWarpSize;
        Value part = b.make<LLVM::LoadOp>(
            type, b.advance(inbox, turn * partBytes + at), kStoreBytes);
        total = total ? b.add(total, part) : part;
        Value isNext = turn == 0 ? b.le(block, 1) : b.eq(block, turn + 1);
        total = schedule.splitK == 2
                    ? b.add(total, mine)
                    : b.select(isNext, b.add(total, mine), total);
      }
      totals.push_back(total);
    }
    return b.concat(totals);
  }

  Value receive(Value own, Value inbox, Value barrier, Value parity,
                Value block) {
    b.when(b.eq(threads.lane, 0), [&] {
      arriveAndExpect(b, barrier, b.i32((schedule.splitK - 1) * partBytes));
    });
    waitForPhase(b, kTest, barrier, parity);
    Value total = addInOrder(own, inbox, block);
    if (schedule.persistent) {
      b.make<NVVM::SyncWarpOp>(b.i32(-1));
      Value other = b.zext(threads.lane, b.getI32Type());
      b.when(
          b.bitAnd(b.lt(other, schedule.splitK),
                   b.bitXor(b.eq(other, block), 1)),
          [&] {
            emitAsm(
                b,
                "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [$0];",
                "r,~{memory}", nullptr, inBlock(barrier, other));
          });
    }
    return total;
  }

  SplitKReduceOp op;
  Emitter b;
  const Schedule &schedule;
  Threads threads;
  /// What one warp sends.
  int64_t partBytes = 0;
  Value buffer, barriers, phase;
};

struct LowerSplitK : impl::LowerSplitKBase<LowerSplitK> {
  void runOnOperation() override {
    for (auto op : collect<SplitKReduceOp>(getOperation())) {
      if (isTile(op.getParts().front())) {
        op.emitOpError("needs fragments; run qnvidia-distribute first");
        return signalPassFailure();
      }
      if (!getSchedule(op).streamK)
        SplitKLowering(op).run();
    }
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
