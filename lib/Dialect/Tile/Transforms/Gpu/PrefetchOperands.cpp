// Nothing hides the latency of an epilogue's loads, since the tensor cores are
// idle by then. So before the K loop, L2 is asked for what the epilogue will
// read.

#include "../Fragments/Locator.h"
#include "Threads.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_PREFETCHOPERANDS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

constexpr int64_t kLineBytes = 128;

void prefetch(LoadOp load) {
  Place place = load.getPlace();
  auto loops = load->getBlock()->getOps<scf::ForOp>();
  int64_t line = kLineBytes * 8 / place.view.getBits();
  if (loops.empty() || place.view.getScratch() || place.view.getOrder() ||
      place.view.getBits() < 8 || load.getBlock() || load.getStep() ||
      getShape(load) != getPlanAround(load).tile ||
      getShape(load)[kColumn] % line != 0)
    return;
  Operation *loop = *loops.begin();
  if (load->isBeforeInBlock(loop))
    return;

  Emitter b(loop);
  Threads::around(loop).forEachPiece(
      b, getShape(load), {1, line}, true, [&](Position at) {
        Value isInside = b.boolean(true);
        for (unsigned axis : {kRow, kColumn}) {
          at[axis] = IndexMap::of(load, axis)
                         .apply(b, b.add(place.position[axis], at[axis]));
          isInside =
              b.bitAnd(b.lt(at[axis], place.view.getSizes()[axis]), isInside);
        }
        b.when(isInside, [&] {
          // LLVM has an intrinsic for this only from sm_90 on.
          emitAsm(b, "prefetch.L2 [$0];", "l", nullptr,
                  Locator(b, {place.view, at}).find({0, 0}).first);
        });
      });
}

struct PrefetchOperands : impl::PrefetchOperandsBase<PrefetchOperands> {
  void runOnOperation() override {
    llvm::for_each(collect<LoadOp>(getOperation()), prefetch);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
