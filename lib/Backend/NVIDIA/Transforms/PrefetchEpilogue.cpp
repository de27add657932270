// A large tile leaves no registers in which to read a residual early, and the
// tensor cores idle while it loads. Unless it can wait in the result's buffers
// (StagedLoad.h), the producer prefetches it into L2 in the last steps of the K
// loop, a little in each.
//
//   for k { producer_acquire; copies; producer_commit; prefetch }

#include "Passes.h"
#include "Recompute.h"
#include "StagedLoad.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_PREFETCHEPILOGUE
#include "Passes.h.inc"

namespace {

/// Below this many results a tile waits for memory, and its producer is busy.
constexpr int64_t kLeastResults = 8192;
constexpr int64_t kLineBytes = 128;

/// A warp takes 32 lines in each step, or more if there are too few steps.
void prefetch(Emitter &b, LoadOp load, Value stepsLeft, Value steps) {
  auto [rows, columns] = getShape(load);
  int64_t length = kLineBytes * 8 / load.getPosition().view.getBits();
  int64_t across = llvm::divideCeilSigned(columns, length);
  auto prefetchLine = [&](Value line) {
    ViewPosition place{load.getPosition().view, load.getPosition().position};
    Position offset = {b.div(line, across), b.mul(b.rem(line, across), length)};
    Value isInside = b.boolean(true);
    for (unsigned axis : {kRow, kColumn}) {
      Value &index = place.position[axis];
      index = b.add(index, offset[axis]);
      isInside = b.bitAnd(isInside, b.lt(index, place.view.getSizes()[axis]));
    }
    b.when(isInside, [&] {
      emitAsm(b, "prefetch.global.L2 [$0];", "l", nullptr,
              AddressGenerator(b, place).find({0, 0}).first);
    });
  };
  Value lane = b.zext(getWarp().getLane(b), b.getIndexType());
  b.loop(b.add(b.mul(stepsLeft, kWarpSize), lane), b.index(rows * across),
         b.mul(steps, kWarpSize), prefetchLine);
  b.make<NVVM::SyncWarpOp>(b.i32(-1));
}

/// The last loop directly in `region`, if there is one.
scf::ForOp findLastLoop(Region &region) {
  auto loops = llvm::to_vector(region.getOps<scf::ForOp>());
  return loops.empty() ? nullptr : loops.back();
}

void prefetchEpilogue(WarpSpecializeOp roles) {
  const Schedule &schedule = getSchedule(roles);
  // A group's views would take the producer a second search.
  if (!schedule.uses<WgmmaAttr>() || schedule.prefetch == 0 ||
      schedule.tile[kRow] * schedule.tile[kColumn] < kLeastResults ||
      !collect<FindGroupOp>(roles).empty())
    return;
  scf::ForOp consumer = findLastLoop(roles.getRoles().front()),
             producer = findLastLoop(roles.getRoles().back());
  scf::ForOp steps = producer ? findLastLoop(producer.getRegion()) : nullptr;
  if (!consumer || !steps)
    return;

  Emitter b(steps);
  IRMapping mapping;
  mapping.map(consumer.getInductionVar(), producer.getInductionVar());
  auto isOutside = [&](Value value) {
    return !roles->isAncestor(value.getParentBlock()->getParentOp());
  };
  LoadOp staged = StagedLoad::find(roles.getRoles().front()).load;
  SmallVector<LoadOp> loads;
  for (auto load : collect<LoadOp>(consumer))
    if (load != staged && readsMatrix(load) &&
        llvm::all_of(load->getOperands(), [&](Value operand) {
          return recomputePure(b, operand, mapping, isOutside);
        }))
      loads.push_back(cast<LoadOp>(b.clone(*load, mapping)));
  if (loads.empty())
    return;

  Value end = steps.getUpperBound();
  Value count = b.ceilDiv(b.sub(end, steps.getLowerBound()), schedule.tileK);
  b.setInsertionPoint(producer);
  Value isLastWarp =
      b.eq(getUniformWarp(b), llvm::sum_of(roles.getWarps()) - 1);
  b.setInsertionPoint(steps.getBody()->getTerminator());
  Value stepsLeft =
      b.div(b.sub(b.sub(end, steps.getInductionVar()), 1), schedule.tileK);
  b.when(isLastWarp, [&] {
    for (LoadOp load : loads)
      prefetch(b, load, stepsLeft, count);
  });
  for (LoadOp load : loads)
    load.erase();
}

struct PrefetchEpilogue : impl::PrefetchEpilogueBase<PrefetchEpilogue> {
  void runOnOperation() override {
    llvm::for_each(collect<WarpSpecializeOp>(getOperation()), prefetchEpilogue);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
