// Leaves LLVM only the float conversions that the target has an instruction
// for. For the others it would call a library, element by element.

#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_EXPANDCONVERSIONS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

struct ExpandConversions : impl::ExpandConversionsBase<ExpandConversions> {
  using Base::Base;

  void runOnOperation() override {
    const Target *machine = findTarget(getOperation(), target);
    if (!machine)
      return signalPassFailure();
    bool hasF16 = machine->isGpu() || machine->features.contains("+f16c");

    for (auto op : collect<NarrowOp>(getOperation())) {
      Emitter b(op);
      auto type = cast<FloatType>(getElementTypeOrSelf(op.getType()));
      bool isNative =
          op.getRounding() == Rounding::NearestEven &&
          (type.isF16() ? hasF16 : type.isBF16() && machine->isGpu());
      replaceOp(
          op, isNative ? b.make<arith::TruncFOp>(op.getType(), op.getInput())
                       : narrowFloat(b, op.getInput(), type, op.getRounding()));
    }
    for (auto op : collect<arith::ExtFOp>(getOperation())) {
      Type type = getElementTypeOrSelf(op.getIn());
      if (type.isF32() || (type.isF16() && hasF16))
        continue;
      Emitter b(op);
      replaceOp(op, widenFloat(b, op.getIn()));
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
