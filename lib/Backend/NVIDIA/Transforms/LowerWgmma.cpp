// Lowers the accumulations of asynchronous instructions.
//
//   qtile.mma_begin     wgmma.fence
//   qtile.mma           wgmma.mma_async, and wgmma.commit_group after the last
//   qtile.mma_finish    wgmma.wait_group
//
// It also works around two faults of ptxas, which are described below.

#include "Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERWGMMA
#include "Passes.h.inc"

namespace {

class WgmmaLowering {
public:
  void run(Operation *root) {
    // An accumulator in flight changes its type, so the steps go in order.
    SmallVector<Operation *> ops;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<MmaBeginOp, MmaOp, MmaFinishOp>(op) &&
          op->getAttrOfType<WgmmaAttr>("instruction"))
        ops.push_back(op);
    });
    for (Operation *op : ops) {
      Emitter b(op);
      Value code = llvm::TypeSwitch<Operation *, Value>(op)
                       .Case<MmaBeginOp, MmaOp, MmaFinishOp>(
                           [&](auto op) { return emit(b, op); });
      replaceOp(op, code);
    }
  }

private:
  /// Where the previous accumulator is kept. Passing it to the next
  /// accumulation makes ptxas reuse their registers; otherwise large tiles
  /// spill.
  Value getLastAccumulator(Emitter &b, Operation *op, VectorType type) {
    Value &stage = lastAccumulators[op->getParentOfType<KernelOp>()];
    if (!stage)
      stage = allocateLocal(b, type);
    return stage;
  }

  Value emit(Emitter &b, MmaBeginOp op) {
    if (Value initial = op.getInitial())
      return op.getInstruction().emitBegin(b, initial);
    InstructionInfo info = op.getInstruction().getInfo();

    // Where accumulations overlap, the last one's registers are not free yet.
    Value registers =
        getSchedule(op).overlap == Overlap::Mma
            ? Value(b.make<LLVM::PoisonOp>(info.registers))
            : b.make<LLVM::LoadOp>(info.registers,
                                   getLastAccumulator(b, op, info.registers));
    Value empty = op.getInstruction().emitBegin(b, registers);
    emptyAccumulators.insert(empty);
    return empty;
  }

  Value emit(Emitter &b, MmaOp op) {
    Value sum = op.getAccumulator();
    sum = op.getInstruction().emitStep(b, {op.getLhs(), op.getRhs(), sum,
                                           emptyAccumulators.contains(sum),
                                           false, op.getScales()});
    // The MMAs of one accumulation are a group, which can be waited for.
    if (llvm::any_of(op->getUsers(), llvm::IsaPred<MmaFinishOp>))
      b.make<NVVM::WgmmaGroupSyncAlignedOp>();
    return sum;
  }

  /// Whether an accumulator is only promoted into a total that an earlier one
  /// has just changed. No other expression in the kernel can equal that one.
  bool extendsTotal(MmaFinishOp op) {
    if (!op->hasOneUse() ||
        op.getType() != op.getInstruction().getInfo().registers)
      return false;
    auto update = dyn_cast<vector::FMAOp>(*op->user_begin());
    if (!update)
      return false;
    updates.insert(update);
    Operation *last = update.getAcc().getDefiningOp();
    while (isa_and_present<vector::FromElementsOp, LLVM::InlineAsmOp,
                           vector::ExtractOp>(last) &&
           last->getNumOperands() > 0)
      last = last->getOperand(0).getDefiningOp();
    return updates.contains(last) && update.getAcc().hasOneUse();
  }

  Value emit(Emitter &b, MmaFinishOp op) {
    InstructionInfo info = op.getInstruction().getInfo();
    // ptxas 12.8 to 13.4 can miss that wgmma overwrites a register, and reuse
    // what it computed from the previous accumulator. It merges nothing across
    // this instruction, which signals no event, and here the warp is idle
    // anyway. With some schedules, wide tiles also spill without it.
    const Schedule &s = getSchedule(op);
    bool spills = s.splitK > 1 ||
                  ((s.streamK || s.pingPong) && s.overlap == Overlap::Mma);
    if (!op->use_empty() && (spills || !extendsTotal(op)))
      emitAsm(b, "pmevent.mask 0;", "", nullptr, {});

    b.make<NVVM::WgmmaWaitGroupSyncOp>(op.getPending());
    // An accumulator that is used again is still in flight.
    if (op->use_empty())
      return b.make<LLVM::PoisonOp>(op.getType());
    Value accumulators = op.getInstruction().emitFinish(b, op.getAccumulator());
    if (accumulators.getType() == info.registers)
      b.make<LLVM::StoreOp>(accumulators,
                            getLastAccumulator(b, op, info.registers));
    return accumulators;
  }

  DenseSet<Value> emptyAccumulators;
  DenseSet<Operation *> updates;
  DenseMap<Operation *, Value> lastAccumulators;
};

struct LowerWgmma : impl::LowerWgmmaBase<LowerWgmma> {
  void runOnOperation() override { WgmmaLowering().run(getOperation()); }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
