// The 16-bit sums of `vpmaddubsw` are widened by a `vpmaddwd` with ones. Where
// a sub-block's integer scale multiplies them next, it takes the ones' place.

#include "Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::x86 {
#define GEN_PASS_DEF_FUSESUBBLOCKSCALES
#include "Passes.h.inc"

namespace {

void fuse(arith::MulIOp product) {
  auto sums = product.getLhs().getDefiningOp<MmaFinishOp>();
  Operation *scales = product.getRhs().getDefiningOp();
  if (!sums || !isa<VpmaddubswAttr>(sums.getInstruction()) ||
      !sums->hasOneUse() ||
      !isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(scales) ||
      getElementBits(scales->getOperand(0).getType()) > 8)
    return;
  Emitter b(product);
  Value halves = b.reinterpret(product.getRhs(), b.getI16Type());
  Value pairs =
      b.pick(halves, llvm::map_to_vector(llvm::seq(getLength(halves)),
                                         [](int64_t i) { return i - i % 2; }));
  replaceOp(product, callIntrinsic(b, "llvm.x86.avx2.pmadd.wd", sums.getType(),
                                   {sums.getAccumulator(), pairs}));
  sums.erase();
}

/// LLVM finds the instruction by itself only where no branch comes before.
void widen(Emitter &b, MmaFinishOp sums) {
  if (!isa<VpmaddubswAttr>(sums.getInstruction()))
    return;
  Value halves = sums.getAccumulator();
  replaceOp(sums, callIntrinsic(b, "llvm.x86.avx2.pmadd.wd", sums.getType(),
                                {halves, b.constant(halves.getType(), 1)}));
}

struct FuseSubBlockScales : impl::FuseSubBlockScalesBase<FuseSubBlockScales> {
  void runOnOperation() override {
    llvm::for_each(collect<arith::MulIOp>(getOperation()), fuse);
    lowerEach<MmaFinishOp>(getOperation(), widen);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::x86
