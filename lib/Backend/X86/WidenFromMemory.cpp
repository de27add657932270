// With AVX2, FP8 and FP6 weights become 16 halves in a register, and then two
// vectors of floats. Splitting the register and converting from registers both
// take the shuffle units, which limit a product of few rows. `vcvtph2ps` from
// memory needs none, so the halves go through the stack.

#include "Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::x86 {
#define GEN_PASS_DEF_WIDENFROMMEMORY
#include "Passes.h.inc"

namespace {

constexpr int64_t kLanes = 8, kBytes = 32;

void widen(Emitter &b, arith::ExtFOp op) {
  Value halves = op.getIn();
  if (halves.getType() != VectorType::get(2 * kLanes, b.getF16Type()) ||
      halves.getDefiningOp<ReadOp>() || !op->getParentOfType<KernelOp>() ||
      getSchedule(op).copy != CopyMethod::Direct || !getSchedule(op).isMatmul())
    return;
  // Volatile, or LLVM would forward the store to the loads.
  Value slot = allocateLocal(b, halves.getType(), kBytes);
  b.make<LLVM::StoreOp>(halves, slot, kBytes, /*isVolatile=*/true);
  auto load = [&](int64_t offset) -> Value {
    return b.make<arith::ExtFOp>(
        VectorType::get(kLanes, b.getF32Type()),
        b.make<LLVM::LoadOp>(VectorType::get(kLanes, b.getF16Type()),
                             b.advance(slot, offset), kBytes / 2,
                             /*isVolatile=*/true)
            .getResult());
  };
  replaceOp(op, b.concat({load(0), load(kBytes / 2)}));
}

struct WidenFromMemory : impl::WidenFromMemoryBase<WidenFromMemory> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target->vectorBytes == kBytes)
      lowerEach<arith::ExtFOp>(getOperation(), widen);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::x86
