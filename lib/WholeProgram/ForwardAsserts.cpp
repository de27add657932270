// A GPU's thread cannot end the call. So one whose assert fails stores the
// assert's number before it exits, and the host reads that after the kernel:
//
//   memref.store 0, %fault
//   linalg.generic { scf.if !%holds { memref.store 1, %fault }; cf.assert
//   %holds } cf.assert (memref.load %fault) != 1

#include "Passes.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_FORWARDASSERTS
#include "Passes.h.inc"

namespace {

void forwardAsserts(Emitter &b, linalg::LinalgOp op) {
  SmallVector<cf::AssertOp> asserts = tile::collect<cf::AssertOp>(op);
  if (!isOnGpu(op) || asserts.empty())
    return;
  auto fault = b.make<memref::AllocOp>(MemRefType::get({}, b.getI32Type()));
  markOnGpu(fault);
  markOnGpu(b.make<memref::StoreOp>(b.i32(0), fault, ValueRange()));
  b.setInsertionPointAfter(op);
  auto found = b.make<memref::LoadOp>(fault, ValueRange());
  markOnGpu(found);
  markOnGpu(b.make<memref::DeallocOp>(fault));
  int64_t number = 0;
  for (cf::AssertOp check : asserts) {
    b.make<cf::AssertOp>(b.bitXor(b.eq(found, ++number), 1), check.getMsg());
    Emitter inner(check);
    inner.when(inner.bitXor(check.getArg(), 1), [&] {
      inner.make<memref::StoreOp>(inner.i32(number), fault, ValueRange());
    });
  }
}

struct ForwardAsserts : impl::ForwardAssertsBase<ForwardAsserts> {
  void runOnOperation() override {
    tile::lowerEach<linalg::LinalgOp>(getOperation(), forwardAsserts);
  }
};

} // namespace
} // namespace mlir::qgemm::whole
