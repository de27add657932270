// Truncates four AVX2 vectors of words to one of bytes. `vpackus` interleaves
// the 128-bit halves of its operands, which LLVM undoes after each of the
// three. One `vpermd` at the end is enough.

#include "Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::x86 {
#define GEN_PASS_DEF_PACKBYTES
#include "Passes.h.inc"

namespace {

constexpr int64_t kLanes = 8, kBytes = 32;

void pack(Emitter &b, arith::TruncIOp op) {
  if (op.getType() != VectorType::get(kBytes, b.getI8Type()) ||
      getElementBits(op.getIn().getType()) != 32)
    return;
  Value words = b.bitAnd(op.getIn(), UINT8_MAX);
  auto toHalves = [&](int64_t first) {
    return callIntrinsic(b, "llvm.x86.avx2.packusdw",
                         VectorType::get(2 * kLanes, b.getI16Type()),
                         {b.slice(words, first, kLanes),
                          b.slice(words, first + kLanes, kLanes)});
  };
  Value bytes = callIntrinsic(b, "llvm.x86.avx2.packuswb", op.getType(),
                              {toHalves(0), toHalves(2 * kLanes)});
  Value ordered =
      b.pick(b.reinterpret(bytes, b.getI32Type()), {0, 4, 1, 5, 2, 6, 3, 7});
  replaceOp(op, b.reinterpret(ordered, b.getI8Type()));
}

struct PackBytes : impl::PackBytesBase<PackBytes> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target->vectorBytes == kBytes)
      lowerEach<arith::TruncIOp>(getOperation(), pack);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::x86
