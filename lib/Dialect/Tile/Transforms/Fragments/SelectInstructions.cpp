// Asks each instruction attribute for its own code.

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_SELECTINSTRUCTIONS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

class Selector {
public:
  explicit Selector(bool useStandIns) : useStandIns(useStandIns) {}

  void run(Operation *root) {
    // An accumulator in flight changes its type, so the steps go in order.
    SmallVector<Operation *> ops;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<MmaBeginOp, MmaOp, MmaFinishOp>(op))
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
  /// Where an asynchronous instruction's last sums are kept. Handing them to
  /// the next sum makes ptxas reuse their registers; otherwise large tiles
  /// spill.
  Value getLastSums(Emitter &b, Operation *op, VectorType type) {
    Value &slot = lastSums[op->getParentOfType<KernelOp>()];
    if (!slot)
      slot = allocateLocal(b, type);
    return slot;
  }

  Value emit(Emitter &b, MmaBeginOp op) {
    if (Value initial = op.getInitial())
      return op.getInstruction().emitBegin(b, initial);
    InstructionInfo info = op.getInstruction().getInfo();
    Value registers = b.constant(info.registers, 0);
    // Where sums overlap, the last one's registers are not free yet.
    if (info.isAsynchronous)
      registers = getPlanAround(op).overlap == Overlap::Sums
                      ? Value(b.make<LLVM::PoisonOp>(info.registers))
                      : b.make<LLVM::LoadOp>(
                            info.registers, getLastSums(b, op, info.registers));
    Value empty = op.getInstruction().emitBegin(b, registers);
    emptySums.insert(empty);
    return empty;
  }

  Value emit(Emitter &b, MmaOp op) {
    Value sum = op.getAccumulator();
    sum = op.getInstruction().emitStep(b, {op.getLhs(), op.getRhs(), sum,
                                           emptySums.contains(sum), useStandIns,
                                           op.getScales()});
    // The steps of an asynchronous sum are a group, which can be waited for.
    if (op.getInstruction().getInfo().isAsynchronous &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<MmaFinishOp>))
      b.make<NVVM::WgmmaGroupSyncAlignedOp>();
    return sum;
  }

  /// Whether a sum only goes onto a total that an earlier sum has just changed.
  /// No other expression in the kernel can equal that one.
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
    // what it computed from the sum before. It merges nothing across this
    // instruction, which signals no event, and here the warp is idle anyway.
    // With a split K, wide tiles also spill without it.
    if (info.isAsynchronous && !op->use_empty() &&
        (getPlanAround(op).split > 1 || !extendsTotal(op)))
      emitAsm(b, "pmevent.mask 0;", "", nullptr, {});
    if (info.isAsynchronous)
      b.make<NVVM::WgmmaWaitGroupSyncOp>(op.getPending());
    // A sum that goes on is still in flight.
    if (op->use_empty())
      return b.make<LLVM::PoisonOp>(op.getType());
    Value sums = op.getInstruction().emitFinish(b, op.getAccumulator());
    if (info.isAsynchronous && sums.getType() == info.registers)
      b.make<LLVM::StoreOp>(sums, getLastSums(b, op, info.registers));
    return sums;
  }

  bool useStandIns;
  DenseSet<Value> emptySums;
  DenseSet<Operation *> updates;
  DenseMap<Operation *, Value> lastSums;
};

struct SelectInstructions : impl::SelectInstructionsBase<SelectInstructions> {
  using Base::Base;

  void runOnOperation() override { Selector(standIns).run(getOperation()); }
};

} // namespace
} // namespace mlir::qgemm::tile
