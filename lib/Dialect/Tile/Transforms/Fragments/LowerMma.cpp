// Replaces `qtile.mma_begin`, `qtile.mma` and `qtile.mma_finish` by the code
// that their instruction attribute emits. An asynchronous instruction also
// needs fences and waits, so it is left to a pass of its back end.

#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWERMMA
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

Value emit(Emitter &b, MmaBeginOp op, bool) {
  Value registers = op.getInitial();
  if (!registers)
    registers = b.constant(op.getInstruction().getInfo().registers, 0);
  return op.getInstruction().emitBegin(b, registers);
}

Value emit(Emitter &b, MmaOp op, bool emulate) {
  return op.getInstruction().emitStep(b, {.lhs = op.getLhs(),
                                          .rhs = op.getRhs(),
                                          .accumulator = op.getAccumulator(),
                                          .emulate = emulate,
                                          .scales = op.getScales()});
}

Value emit(Emitter &b, MmaFinishOp op, bool) {
  return op.getInstruction().emitFinish(b, op.getAccumulator());
}

struct LowerMma : impl::LowerMmaBase<LowerMma> {
  using Base::Base;

  void runOnOperation() override {
    lowerEach<MmaBeginOp, MmaOp, MmaFinishOp>(
        getOperation(), [&](Emitter &b, auto op) {
          if (!op.getInstruction().getInfo().isAsynchronous)
            replaceOp(op, emit(b, op, emulate));
        });
  }
};

} // namespace
} // namespace mlir::qgemm::tile
