// `wgmma` runs asynchronously until it is waited for. This delays each wait,
// and the promotion that depends on it, until the next step's operand is
// decoded (overlap=decoding) or its MMAs are issued too (overlap=sums).
//
//   mma 0; finish 0; promote 0;        mma 0; mma 1;
//   mma 1; finish 1; promote 1    =>   finish 0 {pending = 1}; promote 0;
//                                      finish 1; promote 1

#include "../IR/TensorCores.h"
#include "Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_OVERLAPPROMOTION
#include "Passes.h.inc"

namespace {

/// Moves `finish` in front of `anchor`, with its users and the releases of the
/// stages that it reads.
void postpone(MmaFinishOp finish, Operation *anchor) {
  llvm::SetVector<Operation *> tail;
  tail.insert(finish);
  for (Operation *op = finish->getNextNode(); op != anchor;
       op = op->getNextNode())
    if (isa<ConsumerReleaseOp>(op) ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return tail.contains(operand.getDefiningOp());
        }))
      tail.insert(op);
  for (Operation *op : tail)
    op->moveBefore(anchor);
}

void overlapPromotion(Block *body, Overlap overlap) {
  auto begins = llvm::to_vector(body->getOps<MmaBeginOp>());
  auto finishes = llvm::to_vector(body->getOps<MmaFinishOp>());
  for (size_t i = 0; i + 1 < finishes.size(); ++i) {
    MmaFinishOp finish = finishes[i];
    MmaBeginOp next = begins[i + 1];
    // What a loop in between uses and waits for must keep its order.
    if (llvm::any_of(llvm::make_range(finish->getIterator(),
                                      finishes[i + 1]->getIterator()),
                     [](Operation &op) { return op.getNumRegions() != 0; }))
      continue;
    if (overlap == Overlap::Decoding) {
      postpone(finish, next);
      continue;
    }
    // An accumulator that only feeds the next MMA need not be read in between.
    if (next.getInitial() == finish.getResult()) {
      next.getInitialMutable().clear();
      next.replaceAllUsesWith(finish.getAccumulator());
    }
    postpone(finish, finishes[i + 1]);
    finish.setPending(1);
  }
}

/// LLVM would sink the arithmetic on a partial accumulator below the next one's
/// start, and keep both in registers.
void pinArithmetic(MmaFinishOp finish) {
  Value sum = finish;
  for (Operation *user = nullptr;
       sum.hasOneUse() &&
       (user = *sum.getUsers().begin())->hasTrait<OpTrait::Elementwise>();) {
    sum = user->getResult(0);
    if (!isa<vector::FMAOp, arith::AddFOp, arith::AddIOp>(user))
      continue;
    auto uses = llvm::to_vector(llvm::make_pointer_range(sum.getUses()));
    Emitter b(user->getNextNode());
    Value pinned = pin(b, sum);
    for (OpOperand *use : uses)
      use->set(pinned);
    return;
  }
}

struct OverlapPromotion : impl::OverlapPromotionBase<OverlapPromotion> {
  void runOnOperation() override {
    for (auto loop : collect<scf::ForOp>(getOperation()))
      if (Overlap overlap = getSchedule(loop).overlap; overlap != Overlap::None)
        overlapPromotion(loop.getBody(), overlap);
    for (auto finish : collect<MmaFinishOp>(getOperation())) {
      const Schedule &schedule = getSchedule(finish);
      if (schedule.uses<WgmmaAttr>() &&
          schedule.unroll * schedule.tileK > schedule.getStep())
        pinArithmetic(finish);
    }
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
