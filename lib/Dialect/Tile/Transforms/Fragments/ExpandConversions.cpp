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
      Value wide = !target->isGpu() && target->convertsF16
                       ? widenThroughF16(b, op.getIn())
                       : Value();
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
