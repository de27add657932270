// Split-K. Gives each block of a cluster its own range of the K loop, so that a
// matmul with few tiles still fills the GPU. The partial tiles are reduced in a
// fixed order, and only the warps that receive the total run the epilogue.
//
//   %part = scf.for %k = start(block) to start(block + 1)
//   %is_owner, %total = qtile.split_k_reduce %part
//   scf.if %is_owner { epilogue }
//
// Stream-K has the same form, but each task has a range of its own, which
// `qnvidia.stream_k_range` gives.

#include "../Schedule/Block.h"
#include "Passes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_SPLITK
#include "Passes.h.inc"

namespace {

/// Whether warps must meet to finish the tile.
bool reducesAcrossWarps(Block *body, const Schedule &schedule) {
  return llvm::any_of(body->getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return schedule.tile[kColumn] / getShape(reduce)[kColumn] >
           getStrip(schedule)[kColumn];
  });
}

void narrowToTask(Emitter &b, scf::ForOp loop, int64_t depth) {
  // The host plans the ranges, so it must know the steps.
  Emitter host(loop->getParentOfType<KernelOp>());
  auto range =
      b.make<StreamKRangeOp>(b.getIndexType(), b.getIndexType(),
                             host.ceilDiv(loop.getUpperBound(), depth));
  loop.setLowerBound(b.mul(range.getFirst(), depth));
  loop.setUpperBound(b.mul(range.getEnd(), depth));
}

void narrowToBlock(Emitter &b, scf::ForOp loop, const Schedule &schedule) {
  Value part =
      b.zext(b.make<NVVM::ClusterId>(b.getI32Type()), b.getIndexType());
  Value steps = b.ceilDiv(loop.getUpperBound(), schedule.tileK);
  auto getStart = [&](Value number) {
    return b.mul(b.div(b.mul(number, steps), schedule.splitK), schedule.tileK);
  };
  loop.setLowerBound(getStart(part));
  loop.setUpperBound(getStart(b.add(part, 1)));
}

void splitK(scf::ForOp loop) {
  const Schedule &schedule = getSchedule(loop);
  if ((schedule.splitK == 1 && !schedule.streamK) ||
      loop.getOps<DotOp>().empty())
    return;
  Emitter b(loop);
  if (schedule.streamK)
    narrowToTask(b, loop, schedule.tileK);
  else
    narrowToBlock(b, loop, schedule);

  Block *body = loop->getBlock();
  b.setInsertionPointAfter(loop);
  auto sum = b.make<SplitKReduceOp>(
      b.getI1Type(), loop.getResultTypes(), loop.getResults(),
      reducesAcrossWarps(body, schedule) ? 1 : schedule.splitK);
  for (auto [own, total] : llvm::zip(loop.getResults(), sum.getTotals()))
    own.replaceAllUsesExcept(total, sum);
  auto owner = b.make<scf::IfOp>(sum.getIsOwner(), /*withElseRegion=*/false);
  Block *epilogue = owner.thenBlock();
  epilogue->getOperations().splice(epilogue->begin(), body->getOperations(),
                                   std::next(owner->getIterator()),
                                   std::prev(body->end()));
}

struct SplitK : impl::SplitKBase<SplitK> {
  void runOnOperation() override {
    llvm::for_each(collect<scf::ForOp>(getOperation()), splitK);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
