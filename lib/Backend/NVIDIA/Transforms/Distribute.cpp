// Turns a block's program on tiles into one thread's program on fragments.
// Loads become `qtile.read`, `ldmatrix`, `tcgen05_ld` or `wgmma` descriptors,
// each `qtile.dot` becomes a series of `qtile.mma`, and loops carry fragments
// in place of tiles.

#include "DistributeRows.h"
#include "Distributor.h"
#include "Passes.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_DISTRIBUTE
#include "Passes.h.inc"

Distributor::Distributor(Emitter &b, Region &role)
    : Evaluator(b), role(role), schedule(getSchedule(&role.front().front())),
      threads(Threads::around(&role.front().front())) {
  b.setInsertionPointAfterValue(threads.lane);
  SmallVector<DotOp> dots = collect<DotOp>(role.getParentOp());
  SmallVector<Tcgen05DotOp> issued = collect<Tcgen05DotOp>(role.getParentOp());
  if (!dots.empty())
    spreadAsResultOf(dots.front().getInstruction().getInfo());
  else if (!issued.empty())
    spreadAsResultOf(issued.front().getInstruction().getInfo());
  else
    spreadByRuns();
}

void Distributor::run() {
  staged = StagedLoad::find(role);
  distribute(role.front());
  // Shared memory must outlive the stores that read it.
  b.setInsertionPointToEnd(&role.front());
  if (hasTmaStores)
    waitForTmaStores();
}

void Distributor::distribute(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    b.setInsertionPoint(&op);
    auto loop = dyn_cast<scf::ForOp>(op);
    if (auto store = dyn_cast<StoreOp>(op))
      distributeStore(store);
    else if (auto sum = dyn_cast<SplitKReduceOp>(op))
      distributeSplitK(sum);
    else if (loop && llvm::any_of(loop.getResults(), isTile))
      distributeLoop(loop);
    else
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          distribute(nested);
  }
}

/// Each warp gets strips of the instruction's height. With swapped operands the
/// instruction's rows are the tile's columns.
void Distributor::spreadAsResultOf(const InstructionInfo &instruction) {
  info = instruction;
  unsigned down = getStripAxis(schedule), across = 1 - down;
  int64_t width = getStrip(schedule)[across];
  // The warps take strips in turn. But a warp reaches only its own quarter of
  // tensor memory, so there its strips are neighbours.
  int64_t strips = schedule.tile[down] / kWarpRows / schedule.warps[down];
  bool areAdjacent = usesTcgen05(schedule);
  Digit warps{down, kWarpRows * (areAdjacent ? strips : 1),
              schedule.warps[down]};
  repeats = {{{down, kWarpRows * (areAdjacent ? 1 : warps.radix), strips}}};
  warpCorner = locateInFragment(
      b, {{{across, width, schedule.warps[across]}, warps}}, threads.warp);
  lanes = info.result.lanes;
  first.layout = info.result.fragment;
  if (width != info.shape[kColumn])
    first.layout.digits.insert(
        first.layout.digits.begin(),
        {kColumn, info.shape[kColumn], width / info.shape[kColumn]});
  if (schedule.swapOperands) {
    lanes = lanes.transposed();
    first.layout = first.layout.transposed();
  }
  columns = schedule.tile[kColumn];
  laneCorner = locateInFragment(b, lanes, threads.lane);
  for (unsigned axis : {kRow, kColumn})
    first.base[axis] = b.add(warpCorner[axis], laneCorner[axis]);
}

/// Each thread gets one run, and neighbours get neighbouring runs.
void Distributor::spreadByRuns() {
  // A tile of one column is reduced from a K loop's tiles.
  bool isReduction = schedule.tile[kColumn] == 1;
  columns = isReduction ? schedule.tileK : schedule.tile[kColumn];
  Layout order = Layout::rowMajor();
  for (auto store : collect<StoreOp>(role.getParentOp()))
    if (!isReduction && getShape(store.getValue()) == schedule.tile)
      order = store.getPosition().view.getLayout();
  Point run = schedule.vector;
  lanes = {{{kRow, run[kRow], schedule.tile[kRow] / run[kRow]},
            {kColumn, run[kColumn], columns / run[kColumn]}}};
  if (order.digits[1].axis == kRow)
    std::swap(lanes.digits[0], lanes.digits[1]);
  first = {locateInFragment(b, lanes, threads.thread), {0, 0}, order.clip(run)};
}

SmallVector<Fragment, 0> Distributor::getFragments(Value tile) const {
  int64_t width = getShape(tile)[kColumn];
  SmallVector<Fragment, 0> fragments;
  for (Point offset : repeats.getPoints()) {
    Fragment whole = first.shifted(offset);
    fragments.push_back(width == 1 ? whole.without(kColumn)
                                   : whole.inRuns(columns / width));
  }
  return fragments;
}

SmallVector<Value> Distributor::getAll(ValueRange tiles) {
  SmallVector<Value> values;
  for (Value tile : tiles)
    for (const Fragment &fragment : getFragments(tile))
      values.push_back(get(tile, fragment));
  return values;
}

/// Replaces tiles by placeholders whose fragments are `values`.
void Distributor::replaceByFragments(ValueRange tiles, ValueRange values) {
  for (auto [i, tile] : llvm::enumerate(tiles)) {
    ValueRange own = values.slice(i * repeats.size(), repeats.size());
    Value whole =
        b.make<UnrealizedConversionCastOp>(tile.getType(), own).getResult(0);
    for (auto [fragment, value] : llvm::zip(getFragments(tile), own))
      bind(whole, fragment, value);
    Value(tile).replaceAllUsesWith(whole);
  }
}

/// The ops that yield each of `accumulators`, and those that they add to, in
/// order.
static SmallVector<Operation *> findAccumulations(ValueRange accumulators,
                                                  Block *body) {
  SmallVector<Operation *> ops;
  for (Value sum : accumulators) {
    for (Operation *op = sum.getDefiningOp(); op && op->getBlock() == body;) {
      ops.push_back(op);
      bool goesOn = op->hasTrait<OpTrait::Elementwise>() &&
                    (usesTcgen05(getSchedule(op)) ||
                     findSource<DotOp>(op->getOperands().back()));
      op = goesOn ? op->getOperands().back().getDefiningOp() : nullptr;
    }
  }
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  return ops;
}

void Distributor::distributeLoop(scf::ForOp loop) {
  SmallVector<Value> results = b.loop(
      loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
      getAll(loop.getInitArgs()), [&](Value k, ValueRange carried) {
        loop.getInductionVar().replaceAllUsesWith(k);
        replaceByFragments(loop.getRegionIterArgs(), carried);
        Block *body = b.getBlock();
        moveLoopBody(loop, body);
        OpBuilder::InsertionGuard guard(b);
        distribute(*body);
        // Each accumulator is computed where its op stands: the pipeline
        // stage is held there, and only one step's operands need
        // registers at a time.
        for (Operation *op : findAccumulations(loop.getYieldedValues(), body)) {
          b.setInsertionPointAfter(op);
          getAll(op->getResults());
        }
        b.setInsertionPointToEnd(body);
        return getAll(loop.getYieldedValues());
      });
  replaceByFragments(loop.getResults(), results);
  loop.erase();
}

void Distributor::distributeSplitK(SplitKReduceOp op) {
  SmallVector<Value> parts = getAll(op.getParts());
  auto sum = b.make<SplitKReduceOp>(b.getI1Type(), ValueRange(parts).getTypes(),
                                    parts, op.getOwners());
  replaceByFragments(op.getTotals(), sum.getTotals());
  op.getIsOwner().replaceAllUsesWith(sum.getIsOwner());
  op.erase();
}

namespace {

LogicalResult distributeKernel(KernelOp kernel) {
  const Schedule &schedule = getSchedule(kernel);
  if (!schedule.isForGpu() || kernel.getBody()->empty())
    return kernel.emitOpError("needs a GPU's schedule and a body");
  if (worksAlongRows(kernel)) {
    distributeRows(kernel);
    return success();
  }
  for (auto dot : collect<DotOp>(kernel)) {
    InstructionInfo info = dot.getInstruction().getInfo();
    if (info.isAsynchronous &&
        !Distributor::isReady(
            schedule.swapOperands ? dot.getLhs() : dot.getRhs(), info))
      return dot.emitOpError(
          "must read its second operand from shared memory as it is");
  }

  SmallVector<Region *> roles;
  for (auto split : kernel.getOps<WarpSpecializeOp>())
    llvm::append_range(roles, llvm::make_pointer_range(split.getRoles()));
  if (roles.empty())
    roles = {&kernel.getRegion()};
  for (Region *role : roles) {
    Emitter b(kernel);
    Distributor(b, *role).run();
  }
  return success();
}

struct Distribute : impl::DistributeBase<Distribute> {
  void runOnOperation() override {
    if (failed(Evaluator::verifyTiles(getOperation())) ||
        failed(rewriteEach<KernelOp>(getOperation(), distributeKernel)))
      return signalPassFailure();
    llvm::for_each(collect<KernelOp>(getOperation()), readEarly);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
