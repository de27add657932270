// Divides the producer in two. Its last warp issues the TMA copies, and the
// others copy the scales, each in a copy of the loops. One warp would need
// about 450 cycles a stage for both, which is longer than a small tile's MMAs
// take.

#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_SPLITTMAWARP
#include "Passes.h.inc"

namespace {

bool usesTma(std::optional<Engine> engine) {
  return engine && engine != Engine::Async;
}

/// Erases the other copies. Returns whether any is left.
bool keepCopies(Block &block, bool byTma) {
  bool hasCopies = false;
  block.walk([&](Operation *op) {
    auto store = dyn_cast<StoreOp>(op);
    auto prefetch = dyn_cast<PrefetchOp>(op);
    if (!store && !prefetch)
      return;
    if (usesTma(store ? store.getEngine() : prefetch.getEngine()) == byTma)
      hasCopies |= store != nullptr;
    else
      op->erase();
  });
  return hasCopies;
}

void splitTmaWarp(WarpSpecializeOp roles) {
  if (!endsInTmaWarp(roles.getRoles().back()))
    return;
  Block &producer = roles.getRoles().back().front();
  auto ops = llvm::to_vector(llvm::make_pointer_range(producer));
  Emitter b(roles.getLoc(), OpBuilder::atBlockEnd(&producer));
  auto emitPart = [&](bool byTma) {
    IRMapping mapping;
    auto clones = llvm::map_to_vector(
        ops, [&](Operation *op) { return b.clone(*op, mapping); });
    if (keepCopies(*b.getBlock(), byTma))
      return;
    for (Operation *op : llvm::reverse(clones))
      op->erase();
  };
  int64_t last = llvm::sum_of(roles.getWarps()) - 1;
  b.when(
      b.eq(getUniformWarp(b), last), [&] { emitPart(true); },
      [&] { emitPart(false); });
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

struct SplitTmaWarp : impl::SplitTmaWarpBase<SplitTmaWarp> {
  void runOnOperation() override {
    llvm::for_each(collect<WarpSpecializeOp>(getOperation()), splitTmaWarp);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
