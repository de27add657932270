// Ping-pong. The consumer's warps are two consumers, which take the block's
// tiles in turn from one pipeline. One runs its epilogue while the other keeps
// the tensor cores busy.
//
//   for tiles {             for tiles {
//     for k { ... }    =>     if it is this consumer's tile {
//     epilogue                  wait for the turn
//   }                           for k { ...; pass the turn in the last step }
//                               epilogue
//                             } else { qnvidia.consumer_skip }
//                           }
//
// A wait for an mbarrier cannot tell its phase from the one two before. So a
// consumer may wait for its first stage only once the other has seen its last.

#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_PINGPONG
#include "Passes.h.inc"

namespace {

/// The block and the two roles have the named barriers before this.
constexpr int64_t kFirstTurnBarrier = 3;

/// `action` is `sync` or `arrive`. A branch here would cost the main loop
/// registers.
void meetAtTurn(Emitter &b, StringRef action, Value consumer, int64_t threads,
                Value condition) {
  emitAsm(b,
          "{\n.reg .pred p;\nsetp.ne.u32 p, $1, 0;\n@p bar." + action +
              " $0, " + Twine(threads) + ";\n}",
          "r,r,~{memory}", nullptr,
          {b.zext(b.add(consumer, kFirstTurnBarrier), b.getI32Type()),
           b.zext(condition, b.getI32Type())});
}

void takeTurns(scf::ForOp tiles, scf::ForOp steps, ConsumerWaitOp wait) {
  const Schedule &schedule = getSchedule(tiles);
  int64_t threads = getComputeThreads(schedule);
  Emitter b(tiles);
  Value consumer = b.div(getUniformWarp(b), threads / kWarpSize);
  auto waitForTurn = [&](Value condition) {
    meetAtTurn(b, "sync", consumer, 2 * threads, condition);
  };
  auto passTurn = [&](Value condition) {
    meetAtTurn(b, "arrive", b.bitXor(consumer, 1), 2 * threads, condition);
  };
  Value turn = allocateLocal(b, b.getI32Type());
  b.make<LLVM::StoreOp>(b.zext(consumer, b.getI32Type()), turn);
  passTurn(b.eq(consumer, 1));

  b.setInsertionPoint(steps);
  Value before = b.make<LLVM::LoadOp>(b.getI32Type(), turn);
  b.make<LLVM::StoreOp>(b.bitXor(before, 1), turn);
  Value length = b.max(b.sub(steps.getUpperBound(), steps.getLowerBound()), 0);
  auto branch = b.make<scf::IfOp>(b.eq(before, 0), /*withElseRegion=*/true);
  Block *own = branch.thenBlock(), *body = tiles.getBody();
  own->getOperations().splice(own->begin(), body->getOperations(),
                              steps->getIterator(), std::prev(body->end()));
  b.setInsertionPointToStart(branch.elseBlock());
  b.make<ConsumerSkipOp>(wait.getPipeline(), b.ceilDiv(length, schedule.tileK));

  b.setInsertionPoint(steps);
  waitForTurn(b.boolean(true));
  passTurn(b.eq(length, 0));
  b.setInsertionPointAfter(wait);
  passTurn(b.le(steps.getUpperBound(),
                b.add(steps.getInductionVar(), schedule.tileK)));
  // The last turn is taken too, so that no barrier is left half full.
  b.setInsertionPointAfter(tiles);
  waitForTurn(b.eq(b.make<LLVM::LoadOp>(b.getI32Type(), turn), 0));
}

LogicalResult pingPong(WarpSpecializeOp roles) {
  if (!getSchedule(roles).pingPong)
    return success();
  auto waits = collect<ConsumerWaitOp>(roles);
  auto steps = waits.size() == 1
                   ? dyn_cast<scf::ForOp>(waits.front()->getParentOp())
                   : nullptr;
  auto tiles = steps ? dyn_cast<scf::ForOp>(steps->getParentOp()) : nullptr;
  if (!tiles)
    return roles.emitOpError(
        "needs one consumer_wait, in loops over tiles and over K");
  takeTurns(tiles, steps, waits.front());
  return success();
}

struct PingPong : impl::PingPongBase<PingPong> {
  void runOnOperation() override {
    if (failed(rewriteEach<WarpSpecializeOp>(getOperation(), pingPong)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
