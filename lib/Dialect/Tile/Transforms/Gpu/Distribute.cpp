// Turns the tile program of a block into the program of one thread. All tiles
// of a kernel are spread alike, as the instruction's result is if there is one,
// so elementwise work needs no exchange between threads.

#include "../Fragments/Evaluator.h"
#include "Threads.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

#include <numeric>

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_DISTRIBUTE
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

class Distributor : Evaluator {
public:
  /// For the ops that `threads` run in `role`.
  Distributor(Emitter &b, Region &role)
      : Evaluator(b), schedule(getPlanAround(&role.front().front())),
        threads(Threads::around(&role.front().front())) {
    b.setInsertionPointAfterValue(threads.lane);
    SmallVector<DotOp> dots = collect<DotOp>(role.getParentOp());
    if (dots.empty())
      spreadByRuns(role.getParentOp());
    else
      spreadAsResultOf(dots.front().getInstruction().getInfo());
  }

  void distribute(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      b.setInsertionPoint(&op);
      auto loop = dyn_cast<scf::ForOp>(op);
      if (auto store = dyn_cast<StoreOp>(op))
        distributeStore(store);
      else if (loop && llvm::any_of(loop.getResults(), isTile))
        distributeLoop(loop);
      else
        for (Region &region : op.getRegions())
          for (Block &nested : region)
            distribute(nested);
    }
  }

private:
  /// Each warp gets strips of the instruction's height and its own width.
  void spreadAsResultOf(const InstructionInfo &instruction) {
    info = instruction;
    int64_t height = info.shape[kRow];
    int64_t width = schedule.tile[kColumn] / schedule.warps[kColumn];
    warpCorner = locateInFragment(b,
                                  {{{kColumn, width, schedule.warps[kColumn]},
                                    {kRow, height, schedule.warps[kRow]}}},
                                  threads.warp);
    lanes = info.result.lanes;
    columns = schedule.tile[kColumn];
    first.base = locateInFragment(b, lanes, threads.lane);
    for (unsigned axis : {kRow, kColumn})
      first.base[axis] = b.add(warpCorner[axis], first.base[axis]);
    first.layout = info.result.fragment;
    if (width != info.shape[kColumn])
      first.layout.digits.insert(
          first.layout.digits.begin(),
          {kColumn, info.shape[kColumn], width / info.shape[kColumn]});
    int64_t step = height * schedule.warps[kRow];
    repeats = {{{kRow, step, schedule.tile[kRow] / step}}};
  }

  /// Each thread gets one run, and neighbours get neighbouring runs.
  void spreadByRuns(Operation *kernel) {
    // A tile of one column is reduced from a K loop's tiles.
    bool isReduction = schedule.tile[kColumn] == 1;
    columns = isReduction ? schedule.depth : schedule.tile[kColumn];
    Layout order = Layout::rowMajor();
    for (auto store : collect<StoreOp>(kernel))
      if (!isReduction && getShape(store.getValue()) == schedule.tile)
        order = store.getPlace().view.getLayout();
    Point run = schedule.vector;
    lanes = {{{kRow, run[kRow], schedule.tile[kRow] / run[kRow]},
              {kColumn, run[kColumn], columns / run[kColumn]}}};
    if (order.digits[1].axis == kRow)
      std::swap(lanes.digits[0], lanes.digits[1]);
    first = {
        locateInFragment(b, lanes, threads.thread), {0, 0}, order.clip(run)};
  }

  SmallVector<Fragment, 0> getFragments(Value tile) const {
    int64_t width = getShape(tile)[kColumn];
    SmallVector<Fragment, 0> fragments;
    for (Point offset : repeats.getPoints()) {
      Fragment whole = first.shifted(offset);
      fragments.push_back(width == 1 ? whole.without(kColumn)
                                     : whole.inRuns(columns / width));
    }
    return fragments;
  }

  SmallVector<Value> getAll(Value tile) {
    return llvm::map_to_vector(
        getFragments(tile),
        [&](const Fragment &fragment) { return get(tile, fragment); });
  }

  /// Replaces a tile by a stand-in whose fragments are `values`.
  void replaceByFragments(Value tile, ValueRange values) {
    Value whole =
        b.make<UnrealizedConversionCastOp>(tile.getType(), values).getResult(0);
    for (auto [fragment, value] : llvm::zip(getFragments(tile), values))
      bind(whole, fragment, value);
    tile.replaceAllUsesWith(whole);
  }

  void distributeLoop(scf::ForOp loop) {
    SmallVector<Value> initial;
    for (Value tile : loop.getInitArgs())
      llvm::append_range(initial, getAll(tile));
    auto replaceEach = [&](ValueRange tiles, ValueRange values) {
      for (auto [i, tile] : llvm::enumerate(tiles))
        replaceByFragments(tile,
                           values.slice(i * repeats.size(), repeats.size()));
    };
    SmallVector<Value> results =
        b.loop(loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
               initial, [&](Value k, ValueRange carried) {
                 loop.getInductionVar().replaceAllUsesWith(k);
                 replaceEach(loop.getRegionIterArgs(), carried);
                 Block *body = b.getBlock();
                 moveLoopBody(loop, body);
                 OpBuilder::InsertionGuard guard(b);
                 distribute(*body);
                 SmallVector<Value> next;
                 for (Value tile : loop.getYieldedValues()) {
                   // Right after its definition, the ring's slot is still held.
                   b.setInsertionPointAfterValue(tile);
                   llvm::append_range(next, getAll(tile));
                 }
                 return next;
               });
    replaceEach(loop.getResults(), results);
    loop.erase();
  }

  void distributeStore(StoreOp store) {
    Value tile = store.getValue();
    bool isShared = store.getPlace().view.getScratch();
    if (isShared && tile.getDefiningOp<LoadOp>()) {
      Point shape = getShape(tile);
      int64_t chunk = Swizzle::kChunkBytes * 8 / getElementBits(tile.getType());
      Point piece = {1, std::gcd(shape[kColumn], chunk)};
      threads.forEachPiece(b, shape, piece, false, [&](Position corner) {
        Fragment fragment{corner, {0, 0}, Layout::rectangle(piece)};
        write(store, fragment, get(tile, fragment));
      });
    } else {
      for (const Fragment &fragment : getFragments(tile)) {
        if (info.registers && !isShared && getShape(tile) == schedule.tile)
          writeStrip(store, fragment, get(tile, fragment));
        else
          write(store, fragment, get(tile, fragment));
      }
    }
    store.erase();
  }

  /// Writes a strip of a product row by row.
  void writeStrip(StoreOp store, const Fragment &strip, Value values) {
    SmallVector<Point> points = strip.layout.getPoints();
    for (Point row : strip.layout.without(kColumn).getPoints()) {
      SmallVector<int64_t> picks;
      for (int64_t i : llvm::seq(std::ssize(points)))
        if (points[i][kRow] == row[kRow])
          picks.push_back(i);
      Fragment fragment = strip.shifted(row);
      fragment.layout = strip.layout.without(kRow);
      Value own = b.pick(values, picks);
      if (getElementBits(own.getType()) <= 16 && getLength(own) % 8 == 0)
        own = lengthenRuns(fragment, own);
      write(store, fragment, own);
    }
  }

  /// Four lanes hold a row in turns of two elements, which would write parts of
  /// sectors, or of words. A 4x4 transpose among them gives each 8 in a row.
  Value lengthenRuns(Fragment &fragment, Value values) {
    Type element = cast<VectorType>(values.getType()).getElementType();
    // In 16 bits each, a pair fills a register.
    Type code = b.getIntegerType(getElementBits(element)),
         half = b.getI16Type();
    SmallVector<Value> pairs =
        getElements(b, b.reinterpret(b.zext(b.bitcast(values, code), half),
                                     b.getI32Type()));
    for (int64_t bit : {1, 2}) {
      Value isLow = b.eq(b.bitAnd(threads.lane, bit), 0);
      for (int64_t low : llvm::seq(std::ssize(pairs))) {
        if (low & bit)
          continue;
        Value &own = pairs[low], &other = pairs[low | bit];
        Value received = exchangeWithLane(b, b.select(isLow, other, own), bit);
        own = b.select(isLow, own, received);
        other = b.select(isLow, received, other);
      }
    }
    fragment.base[kColumn] =
        b.add(warpCorner[kColumn], b.mul(b.rem(threads.lane, 4), 8));
    fragment.layout = {{{kColumn, 32, std::ssize(pairs) / 4}, {kColumn, 1, 8}}};
    return b.bitcast(b.zext(b.reinterpret(fromElements(b, pairs), half), code),
                     element);
  }

  /// An instruction's operand, from the slot that `tile` is loaded from.
  Value getOperand(Value tile, const Spread &spread, Value row, Point offset) {
    Fragment fragment{{row, nullptr}, offset, spread.fragment};
    if (Value earlier = lookUp(tile, fragment))
      return earlier;
    Place place = fragment.within(b, tile.getDefiningOp<LoadOp>().getPlace());
    Value operand = info.isAsynchronous
                        ? Value(b.make<DescriptorOp>(place))
                        : b.make<ReadMatricesOp>(place, spread.fragment);
    bind(tile, fragment, operand);
    return operand;
  }

  Value multiply(DotOp dot, const Fragment &strip) override {
    Instruction instruction = dot.getInstruction();
    // The warps of a group issue one asynchronous instruction for all their
    // rows.
    int64_t groupRows =
        info.shape[kRow] * (info.isAsynchronous ? kWarpsPerGroup : 1);
    Value row = b.mul(b.div(warpCorner[kRow], groupRows), groupRows);
    SmallVector<Value> sums(
        strip.layout.size() / info.result.fragment.size(),
        b.make<MmaBeginOp>(getAccumulatorType(info), instruction));
    for (int64_t k = 0; k < getShape(dot.getLhs())[kColumn]; k += info.depth) {
      Value lhs =
          getOperand(dot.getLhs(), info.lhs, row, {strip.offset[kRow], k});
      for (int64_t i : llvm::seq(std::ssize(sums))) {
        Value rhs = getOperand(dot.getRhs(), info.rhs, warpCorner[kColumn],
                               {i * info.shape[kColumn], k});
        sums[i] = b.make<MmaOp>(instruction, lhs, rhs, sums[i]);
      }
    }
    for (Value &sum : sums)
      sum = b.make<MmaFinishOp>(info.registers, instruction, sum);
    return b.concat(sums);
  }

  SmallVector<Fragment> getRuns(const Fragment &results, int64_t) override {
    return {first.shifted({results.offset[kRow], 0})};
  }

  Value combineThreads(Value own, int64_t length,
                       function_ref<Value(Value, Value)> combine) override {
    Type element = cast<VectorType>(own.getType()).getElementType();
    for (int64_t bit = 1; bit < kWarpSize; bit *= 2) {
      Point neighbour = lanes.at(bit);
      if (neighbour[kRow] != 0 || neighbour[kColumn] >= length)
        continue;
      SmallVector<Value> words =
          getElements(b, b.reinterpret(own, b.getI32Type()));
      for (Value &word : words)
        word = exchangeWithLane(b, word, bit);
      own = combine(own, b.reinterpret(fromElements(b, words), element));
    }
    return own;
  }

  Schedule schedule;
  Threads threads;
  /// This thread's first fragment, and the offsets of all of them.
  Fragment first;
  Layout repeats;
  /// The corners of the threads' fragments, and the width that they span.
  Layout lanes;
  int64_t columns = 1;
  /// In a product.
  InstructionInfo info;
  Position warpCorner;
};

LogicalResult distributeKernel(KernelOp kernel) {
  if (!kernel.getPlan().isForGpu() || kernel.getBody()->empty())
    return kernel.emitOpError("needs a GPU's schedule and a body");
  for (auto dot : collect<DotOp>(kernel))
    if (!dot.getLhs().getDefiningOp<LoadOp>() ||
        !dot.getRhs().getDefiningOp<LoadOp>())
      return dot.emitOpError("must multiply two loads from shared memory");
  SmallVector<Region *> roles;
  for (auto split : kernel.getOps<RolesOp>())
    roles = {&split.getProducer(), &split.getConsumer()};
  if (roles.empty())
    roles = {&kernel.getRegion()};
  for (Region *role : roles) {
    Emitter b(kernel);
    Distributor(b, *role).distribute(role->front());
  }
  return success();
}

struct Distribute : impl::DistributeBase<Distribute> {
  void runOnOperation() override {
    if (failed(Evaluator::verifyTiles(getOperation())) ||
        failed(rewriteEach<KernelOp>(getOperation(), distributeKernel)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
