// Replaces `qtile.downcast` and `arith.extf` by integer arithmetic, apart from
// the f16 conversions of a target that has them. LLVM would call a library for
// each element. A `qtile.lookup` that no back end has taken becomes selects.

#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_EXPANDCONVERSIONS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// That is, in a loop inside the one over tiles.
bool isInKLoop(Operation *op) {
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  return loop && loop->getParentOfType<LoopLikeOpInterface>();
}

/// A GPU holds two bf16 in a register, and widens each with one instruction.
/// Null unless `op` is of such pairs. K loops keep the order of registers that
/// their schedules were fitted to.
Value widenPairs(Emitter &b, arith::ExtFOp op) {
  auto type = dyn_cast<VectorType>(op.getIn().getType());
  auto kernel = op->getParentOfType<KernelOp>();
  if (!type || type.getRank() != 1 || !type.getElementType().isBF16() ||
      type.getNumElements() % 2 != 0 || !kernel || !kernel.getScheduleAttr() ||
      (getSchedule(kernel).isMatmul() && isInKLoop(op)))
    return nullptr;
  Value pairs = b.reinterpret(op.getIn(), b.getI32Type());
  int64_t count = getLength(pairs);
  auto order = llvm::map_to_vector(
      llvm::seq(2 * count), [&](int64_t i) { return i / 2 + i % 2 * count; });
  return b.bitcast(
      b.pick(b.concat({b.shl(pairs, 16), b.bitAnd(pairs, -0x10000)}), order),
      b.getF32Type());
}

struct ExpandConversions : impl::ExpandConversionsBase<ExpandConversions> {

  static Value narrow(Emitter &b, DowncastOp op, const Target &target) {
    auto type = cast<FloatType>(getElementTypeOrSelf(op.getType()));
    Value value = op.getInput();
    // Every float of up to 8 bits is a bf16, so there is nothing to round.
    if (auto widen = value.getDefiningOp<arith::ExtFOp>();
        widen && type.isBF16() && getElementBits(widen.getIn().getType()) <= 8)
      return b.bitcast(
          b.zext(b.shr(b.bitcast(value, b.getI32Type()), 16), b.getI16Type()),
          type);
    if (op.getRounding() != Rounding::NearestEven)
      return narrowFloat(b, value, type, op.getRounding());
    if (type.isF16() && target.convertsF16)
      return b.make<arith::TruncFOp>(op.getType(), value);
    return narrowFloat(b, value, type);
  }

  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (auto op : collect<DowncastOp>(getOperation())) {
      Emitter b(op);
      replaceOp(op, narrow(b, op, *target));
    }
    for (auto op : collect<arith::ExtFOp>(getOperation())) {
      Type type = getElementTypeOrSelf(op.getIn());
      if (!getElementTypeOrSelf(op.getType()).isF32() ||
          (type.isF16() && target->convertsF16))
        continue;
      Emitter b(op);
      Value wide;
      if (target->isGpu())
        wide = widenPairs(b, op);
      else if (target->convertsF16)
        wide = widenThroughF16(b, op.getIn());
      replaceOp(op, wide ? wide : widenFloat(b, op.getIn()));
    }
    lowerEach<LookupOp>(getOperation(), [](Emitter &b, LookupOp op) {
      replaceOp(op, selectEntries(b, op.getCodes(), op.getTable(),
                                  op.getType().getElementType()));
    });
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
