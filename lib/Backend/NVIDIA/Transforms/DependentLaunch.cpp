// Programmatic dependent launch. A kernel initializes its barriers while the
// stream's previous kernel is still running, and executes `griddepcontrol.wait`
// before it touches global memory. Until then it may prefetch its first weights
// into L2. That is safe even if the previous kernel writes them, since L2 sees
// the write too.
//
// A kernel without a product lets the next one start even before its own wait,
// so that a product prefetches for as long as such a kernel waits and runs. The
// order still holds, because no kernel ends without having waited.

#include "DependentLaunch.h"
#include "Passes.h"
#include "Recompute.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_DEPENDENTLAUNCH
#include "Passes.h.inc"

namespace {

void waitForPrevious(Emitter &b) {
  emitAsm(b, kWaitForPrevious, "~{memory}", nullptr, {});
}

void letNextStart(Emitter &b) {
  emitAsm(b, kLetNextStart, "~{memory}", nullptr, {});
}

/// Whether `values` could be made again at `b`, from what `mapping` gives for
/// the loops' indices. It then has them too.
bool recompute(Emitter &b, ValueRange values, scf::ForOp tiles,
               IRMapping &mapping) {
  return llvm::all_of(values, [&](Value value) {
    return recomputePure(b, value, mapping, [&](Value each) {
      return tiles.isDefinedOutsideOfLoop(each);
    });
  });
}

/// Whether the activations fill at most one row of tiles, so that the kernel
/// waits for memory.
Value hasFewRows(Emitter &b, scf::ForOp tiles, const Schedule &schedule) {
  IRMapping mapping;
  for (auto copy : collect<StoreOp>(tiles))
    if (auto load = findSource<LoadOp>(copy.getValue());
        load && !load.getBlock() && !copy.getWeights())
      if (Value rows = load.getPosition().view.getRows();
          recompute(b, rows, tiles, mapping))
        return b.le(mapping.lookupOrDefault(rows), schedule.tile[kRow]);
  return b.boolean(true);
}

/// The schedule's steps are for a grid that fills the GPU. A smaller grid asks
/// for as many bytes in all.
Value countPrefetchedSteps(Emitter &b, const Schedule &schedule,
                           const Architecture &architecture) {
  int64_t places = static_cast<int64_t>(architecture.card.usableSms.front()) *
                   schedule.blocks;
  Value blocks =
      b.zext(b.make<NVVM::GridDimXOp>(b.getI32Type()), b.getIndexType());
  return b.max(b.div(b.index(schedule.prefetch * places), blocks),
               schedule.prefetch);
}

/// Prefetches for the first `count` steps of the first tile.
void prefetchWeights(Emitter &b, scf::ForOp tiles, Value count) {
  scf::ForOp steps = *tiles.getOps<scf::ForOp>().begin();
  IRMapping mapping;
  mapping.map(tiles.getInductionVar(), tiles.getLowerBound());
  if (!recompute(b, steps->getOperands(), tiles, mapping))
    return;
  auto get = [&](Value value) { return mapping.lookupOrDefault(value); };
  Value first = get(steps.getLowerBound()), step = get(steps.getStep());
  Value end =
      b.min(b.add(first, b.mul(step, count)), get(steps.getUpperBound()));
  b.loop(first, end, step, [&](Value k) {
    mapping.map(steps.getInductionVar(), k);
    for (auto copy : steps.getOps<StoreOp>())
      if (Operation *load = copy.getValue().getDefiningOp();
          copy.getEngine() && copy.getWeights() &&
          recompute(b, load->getOperands(), tiles, mapping))
        b.make<PrefetchOp>(b.clone(*load, mapping)->getResult(0),
                           *copy.getEngine(),
                           copy.getPosition().view.getSwizzle());
  });
}

LogicalResult launchDependently(KernelOp kernel) {
  const Schedule &schedule = getSchedule(kernel);
  if (!schedule.dependentLaunch)
    return success();
  Emitter b(kernel.getLoc(), OpBuilder::atBlockBegin(kernel.getBody()));
  for (auto pipeline : kernel.getOps<PipelineOp>())
    b.setInsertionPointAfter(pipeline);
  auto split = kernel.getOps<WarpSpecializeOp>();
  if (kernel.getOps<PipelineOp>().empty()) {
    letNextStart(b);
    waitForPrevious(b);
    return success();
  }
  // Groups are read from memory, so nothing is known before the wait.
  bool knowsTiles = !split.empty() && collect<FindGroupOp>(kernel).empty();
  if (!knowsTiles)
    waitForPrevious(b);
  if (split.empty()) {
    letNextStart(b);
    return success();
  }

  WarpSpecializeOp roles = *split.begin();
  auto loops = roles.getRoles().back().getOps<scf::ForOp>();
  scf::ForOp tiles = loops.empty() ? nullptr : *loops.begin();
  if (!tiles || tiles.getOps<scf::ForOp>().empty())
    return roles.emitOpError("needs loops over tiles and over K in its last "
                             "role, as qnvidia-warp-specialize leaves them");
  const Architecture *architecture = findArchitecture(kernel);
  if (!architecture)
    return failure();
  b.setInsertionPoint(tiles);
  Value isFew = knowsTiles ? hasFewRows(b, tiles, schedule) : b.boolean(true);
  if (knowsTiles) {
    if (schedule.prefetch > 0)
      b.when(isFew, [&] {
        prefetchWeights(b, tiles,
                        countPrefetchedSteps(b, schedule, *architecture));
      });
    waitForPrevious(b);
    for (Region &role : roles.getRoles().drop_back()) {
      b.setInsertionPointToStart(&role.front());
      waitForPrevious(b);
    }
  }
  // The next kernel's prefetches then queue behind our last loads, and keep the
  // memory busy during the change. With more rows it does better to start all
  // at once, since blocks that share loads then sit near each other.
  b.setInsertionPointAfter(tiles);
  b.when(isFew, [&] { letNextStart(b); });
  return success();
}

struct DependentLaunch : impl::DependentLaunchBase<DependentLaunch> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), launchDependently)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
