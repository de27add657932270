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

constexpr int64_t kLongRun = 8, kFewSums = 64;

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
      readOperandsEarly(store);
      for (const Fragment &fragment : getFragments(tile)) {
        if (!isShared && takesLongRuns(tile))
          writeInLongRuns(store, fragment, get(tile, fragment));
        else
          write(store, fragment, get(tile, fragment));
      }
    }
    store.erase();
  }

  /// Four lanes hold a row of a product in turns of two elements. If those are
  /// narrow, moving them so would touch parts of sectors, or of words.
  bool takesLongRuns(Value tile) const {
    return info.registers && getShape(tile) == schedule.tile &&
           getElementBits(tile.getType()) <= 16 &&
           first.layout.without(kRow).size() % kLongRun == 0;
  }

  /// The rows of a strip, once the four lanes have traded for runs of 8.
  SmallVector<Fragment, 0> getLongRuns(const Fragment &strip) {
    Fragment row = strip;
    row.base[kColumn] =
        b.add(warpCorner[kColumn], b.mul(b.rem(threads.lane, 4), kLongRun));
    row.layout = {
        {{kColumn, 4 * kLongRun, strip.layout.without(kRow).size() / kLongRun},
         {kColumn, 1, kLongRun}}};
    return llvm::map_to_vector<0>(
        strip.layout.without(kColumn).getPoints(),
        [&](Point offset) { return row.shifted(offset); });
  }

  /// The same elements as a strip, row by row.
  static Layout getRowOrder(const Layout &strip) {
    Layout order = strip.without(kColumn);
    llvm::append_range(order.digits, strip.without(kRow).digits);
    return order;
  }

  void writeInLongRuns(StoreOp store, const Fragment &strip, Value values) {
    values = reorder(b, values, strip.layout, getRowOrder(strip.layout));
    for (auto [i, row] : llvm::enumerate(getLongRuns(strip))) {
      int64_t length = row.layout.size();
      write(store, row,
            transposeQuads(
                b, threads.lane,
                b.slice(values, static_cast<int64_t>(i) * length, length)));
    }
  }

  /// The registers that a thread's sums take.
  int64_t countSums() const {
    return first.layout.size() * repeats.size() *
           (schedule.gating == Gating::None ? 1 : 2);
  }

  /// Asks for all of a full-size operand at once, so that its latency is paid
  /// once.
  void readOperandsEarly(StoreOp store) {
    for (auto load : store->getBlock()->getOps<LoadOp>()) {
      if (!load->isBeforeInBlock(store) || load.getPlace().view.getScratch() ||
          load.getBlock() || !takesLongRuns(load) || lookUp(load, first))
        continue;
      SmallVector<SmallVector<Value>> strips;
      {
        // With registers to spare, the K loop hides the latency altogether.
        OpBuilder::InsertionGuard guard(b);
        auto loops = store->getBlock()->getOps<scf::ForOp>();
        if (!loops.empty() && countSums() <= kFewSums &&
            (*loops.begin())->isBeforeInBlock(load))
          b.setInsertionPoint(*loops.begin());
        for (const Fragment &strip : getFragments(load))
          strips.push_back(
              llvm::map_to_vector(getLongRuns(strip), [&](const Fragment &row) {
                return get(load, row);
              }));
      }
      for (auto [strip, rows] : llvm::zip(getFragments(load), strips)) {
        for (Value &row : rows)
          row = transposeQuads(b, threads.lane, row);
        bind(load, strip,
             reorder(b, b.concat(rows), getRowOrder(strip.layout),
                     strip.layout));
      }
      // A second one's registers would not fit beside the sums.
      return;
    }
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
    // Four chains keep the tensor core busy. More would only take registers.
    constexpr int64_t kChains = 4;
    int64_t count = std::ssize(sums), depth = getShape(dot.getLhs())[kColumn];
    for (int64_t start = 0; start < count; start += kChains) {
      for (int64_t k = 0; k < depth; k += info.depth) {
        Value lhs =
            getOperand(dot.getLhs(), info.lhs, row, {strip.offset[kRow], k});
        for (int64_t i : llvm::seq(start, std::min(start + kChains, count))) {
          Value rhs = getOperand(dot.getRhs(), info.rhs, warpCorner[kColumn],
                                 {i * info.shape[kColumn], k});
          sums[i] = b.make<MmaOp>(instruction, lhs, rhs, sums[i]);
        }
      }
    }
    for (Value &sum : sums)
      sum = b.make<MmaFinishOp>(info.registers, instruction, sum);
    return b.concat(sums);
  }

  SmallVector<Fragment> getRuns(const Fragment &results, int64_t) override {
    return {first.shifted({results.offset[kRow], 0})};
  }

  Value combineThreads(Value own, const Fragment &results, int64_t length,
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
    int64_t warpWidth = columns / schedule.warps[kColumn];
    return length > warpWidth
               ? combineWarps(own, results, length / warpWidth, combine)
               : own;
  }

  /// Where a run spans `count` warps, their parts of it meet in shared memory.
  Value combineWarps(Value own, const Fragment &results, int64_t count,
                     function_ref<Value(Value, Value)> combine) {
    Scratch parts{b.getI32Type(),
                  {schedule.tile[kRow], schedule.warps[kColumn]}};
    Value memory = parts.allocateShared(b, 1);
    Place place = results.without(kColumn).within(b, parts.getPlace(b, memory));
    auto at = [&](Value warp) {
      return Place{place.view, {place.position[kRow], warp}};
    };
    Value warp = b.div(warpCorner[kColumn], columns / schedule.warps[kColumn]);
    b.when(b.eq(b.rem(threads.lane, 4), 0),
           [&] { b.make<WriteOp>(own, at(warp), results.layout); });
    threads.synchronize(b);
    for (int64_t other : llvm::seq<int64_t>(1, count))
      own = combine(own,
                    b.make<ReadOp>(at(b.bitXor(warp, other)), results.layout));
    threads.synchronize(b);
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
