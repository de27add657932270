#include "DistributeRows.h"

#include "../Architectures.h"
#include "DependentLaunch.h"
#include "SharedMemory.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"
#include "qgemm/Dialect/Tile/Transforms/Evaluator.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

namespace {
/// The 16-bit floats that `tile` is the widened form of, or null.
Value findNarrow(Value tile) {
  auto widen = tile.getDefiningOp<arith::ExtFOp>();
  return widen && getElementBits(widen.getIn().getType()) == 16 ? widen.getIn()
                                                                : Value();
}

/// The floats that `tile` has the bits of, without their signs. It may be null.
Value findSigned(Value tile) {
  auto clear = tile.getDefiningOp<arith::AndIOp>();
  APInt mask;
  auto bits = clear && matchPattern(clear.getRhs(), m_ConstantInt(&mask)) &&
                      mask.isMaxSignedValue()
                  ? clear.getLhs().getDefiningOp<arith::BitcastOp>()
                  : nullptr;
  return bits ? bits.getIn() : Value();
}

/// Each thread holds one run of each of its rows, and neighbouring threads hold
/// neighbouring runs, or else interleaved pieces of them.
class RowDistributor : Evaluator {
public:
  RowDistributor(Emitter &b, KernelOp kernel)
      : Evaluator(b), schedule(getSchedule(kernel)),
        threads(Threads::around(&kernel.getBody()->front())),
        run(schedule.vector[kColumn]), columns(schedule.tile[kColumn]) {
    b.setInsertionPointAfterValue(threads.lane);
    int64_t rows = schedule.vector[kRow];
    Layout corners = {{{kRow, rows, schedule.tile[kRow] / rows},
                       {kColumn, run, columns / run}}};
    Layout own = Layout::rectangle(schedule.vector);
    if (int64_t block = findSharedBlock(kernel)) {
      int64_t lanes = block / run;
      corners.digits.back() = {kColumn, block, columns / block};
      corners.digits.push_back({kColumn, kPiece, lanes});
      own = {{{kColumn, kPiece * lanes, run / kPiece}, {kColumn, 1, kPiece}}};
    }
    first = {locateInFragment(b, corners, threads.thread), {0, 0}, own};
  }

  void distribute(StoreOp store) {
    b.setInsertionPoint(store);
    int64_t width = getShape(store.getValue())[kColumn];
    Fragment own =
        width == 1 ? first.without(kColumn) : first.inRuns(columns / width);
    write(store, own, get(store.getValue(), own));
    store.erase();
  }

private:
  /// As many 8-bit codes as one instruction stores.
  static constexpr int64_t kPiece = 16;

  /// Long runs would have each access of a warp touch many lines of the cache.
  /// So the lanes that share a block of scales take its pieces in turn. This is
  /// that block's length, or 0 if they cannot.
  int64_t findSharedBlock(KernelOp kernel) const {
    if (run <= kPiece || schedule.vector[kRow] > 1 ||
        !collect<ButterflyOp>(kernel).empty() ||
        !collect<IotaOp>(kernel).empty())
      return 0;
    llvm::SmallDenseSet<int64_t> lengths;
    for (auto op : collect<ReduceOp>(kernel))
      if (int64_t blocks = getShape(op)[kColumn]; blocks > 1)
        lengths.insert(columns / blocks);
    // With scales for whole rows, or none, any length will do.
    int64_t block = lengths.empty() ? 4 * run : *lengths.begin();
    return lengths.size() <= 1 && block > run && columns % block == 0 ? block
                                                                      : 0;
  }

  Value evaluate(Operation *op, const Fragment &fragment) override {
    llvm::SaveAndRestore outer(reduction, dyn_cast<ReduceOp>(op));
    Value own = reduction && fragment.layout.size() == 1 ? reduceRun(reduction)
                                                         : Value();
    if (!own)
      return Evaluator::evaluate(op, fragment);
    return combineThreads(
        own, fragment,
        getShape(reduction.getInput())[kColumn] / getShape(reduction)[kColumn],
        [&](Value lhs, Value rhs) {
          return reduction.getLargest() ? b.max(lhs, rhs) : b.add(lhs, rhs);
        });
  }

  /// The thread's part of a reduction of 16-bit floats, in fewer instructions
  /// than the general way takes. Null for any other.
  Value reduceRun(ReduceOp op) {
    Value input = op.getInput();
    if (Value values = op.getLargest() ? findSigned(input) : Value())
      return findNarrow(values) ? findLargestMagnitude(findNarrow(values))
                                : Value();
    auto square = input.getDefiningOp<arith::MulFOp>();
    return square && !op.getLargest() && square.getLhs() == square.getRhs() &&
                   findNarrow(square.getLhs())
               ? sumSquares(square.getLhs())
               : Value();
  }

  /// Two elements share a register, and an instruction.
  Value findLargestMagnitude(Value tile) {
    Value own = b.make<math::AbsFOp>(get(tile, first));
    for (int64_t half = getLength(own) / 2; half >= 1; half /= 2)
      own = b.make<arith::MaximumFOp>(b.slice(own, 0, half),
                                      b.slice(own, half, half));
    own = b.make<arith::ExtFOp>(withElement(own, b.getF32Type()), own);
    return b.bitAnd(b.bitcast(own, b.getI32Type()), INT32_MAX);
  }

  /// An f32 holds each square, so adding it unrounded changes nothing but an
  /// underflow.
  Value sumSquares(Value tile) {
    constexpr int64_t kChains = 2;
    Value all = get(tile, first), sums;
    int64_t chains = std::min(kChains, run);
    for (int64_t start = 0; start < run; start += chains) {
      Value some = b.slice(all, start, chains);
      sums = sums ? b.make<vector::FMAOp>(some, some, sums) : b.mul(some, some);
    }
    return chains == 1 ? sums : b.add(b.slice(sums, 0, 1), b.slice(sums, 1, 1));
  }

  Value multiply(DotOp, const Fragment &) override {
    llvm_unreachable("the kernel has no product");
  }

  SmallVector<Fragment> getRuns(const Fragment &, int64_t) override {
    return {first};
  }

  /// What the thread holds that is `distance` columns away, in this warp.
  Value exchangeAlongRow(Value own, int64_t distance) {
    SmallVector<Value> words =
        getElements(b, b.reinterpret(own, b.getI32Type()));
    for (Value &word : words)
      word = exchangeWithLane(b, word, distance / run);
    return b.reinterpret(fromElements(b, words),
                         cast<VectorType>(own.getType()).getElementType());
  }

  Value exchange(Value tile, const Fragment &fragment,
                 int64_t distance) override {
    return exchangeAlongRow(get(tile, fragment), distance);
  }

  Value combineThreads(Value own, const Fragment &, int64_t length,
                       function_ref<Value(Value, Value)> combine) override {
    int64_t inWarp = std::min(length, run * kWarpSize);
    if (inWarp == run * kWarpSize &&
        own.getType() == VectorType::get(1, b.getI32Type())) {
      Value part = b.extract(own, 0);
      own = b.splat(reduction.getLargest() ? getWarp().max(b, part)
                                           : getWarp().sum(b, part),
                    1);
    } else {
      for (int64_t distance = run; distance < inWarp; distance *= 2)
        own = combine(own, exchangeAlongRow(own, distance));
    }
    return length > inWarp ? combineWarps(own, combine) : own;
  }

  /// Each warp has one element, for its part of the block's one row. Every
  /// thread combines those in the same order, so all get the same bits.
  Value combineWarps(Value own, function_ref<Value(Value, Value)> combine) {
    TileBuffer buffer{cast<VectorType>(own.getType()).getElementType(),
                      {1, schedule.warps[kColumn]}};
    ViewPosition all = buffer.getPosition(b, allocateShared(b, buffer, 1));
    b.when(b.eq(threads.lane, 0), [&] {
      b.make<WriteOp>(own, ViewPosition{all.view, {b.index(0), threads.warp}},
                      Layout());
    });
    threads.synchronize(b);
    SmallVector<Value> parts =
        getElements(b, b.make<ReadOp>(all, Layout::rectangle(buffer.shape)));
    // The block's next tile would write there again.
    if (schedule.persistent)
      threads.synchronize(b);
    for (size_t i = 0; i + 1 < parts.size(); i += 2)
      parts.push_back(combine(parts[i], parts[i + 1]));
    return b.splat(parts.back(), 1);
  }

  const Schedule &schedule;
  Threads threads;
  int64_t run, columns;
  Fragment first;
  /// The op that is being evaluated, if it is one.
  ReduceOp reduction;
};
} // namespace

bool nvidia::worksAlongRows(KernelOp kernel) {
  const Schedule &schedule = getSchedule(kernel);
  return !schedule.isMatmul() && schedule.tile[kColumn] > 1 &&
         (schedule.warps[kColumn] > 1 ||
          !collect<ButterflyOp>(kernel).empty() ||
          !collect<IotaOp>(kernel).empty());
}

void nvidia::distributeRows(KernelOp kernel) {
  Emitter b(kernel);
  RowDistributor distributor(b, kernel);
  for (auto store : collect<StoreOp>(kernel))
    distributor.distribute(store);
}

/// A block has one task, so it can wait for the previous kernel just before its
/// reads. By then it has their addresses, and has asked L2 for them.
static void prefetchBeforeWait(KernelOp kernel, ArrayRef<ReadOp> reads) {
  constexpr int64_t kFewBlocks = 128;
  Operation *wait = findWait(*kernel.getBody());
  // With groups, a block may have no task, and must wait all the same.
  if (!wait || reads.empty() || kernel.getGroups() ||
      getSchedule(kernel).persistent)
    return;
  Operation *first = reads.front();
  IRRewriter rewriter(kernel.getContext());
  auto movable = llvm::filter_to_vector(reads, [&](ReadOp read) {
    return !read.getPosition().view.getData().getDefiningOp<IndirectOp>() &&
           (read == first ||
            succeeded(moveOperationDependencies(rewriter, read, first)));
  });
  Emitter b(first);
  b.when(b.le(b.make<NVVM::GridDimXOp>(b.getI32Type()), kFewBlocks), [&] {
    for (ReadOp read : movable)
      emitAsm(b, "prefetch.global.L2 [$0];", "l", nullptr,
              AddressGenerator(b, read.getPosition()).find({0, 0}).first);
  });
  wait->moveBefore(first);
}

void nvidia::readEarly(KernelOp kernel) {
  // In registers. Any further reads stay where their values are needed.
  constexpr int64_t kBudget = 64;
  if (getSchedule(kernel).isMatmul())
    return;
  IRRewriter rewriter(kernel.getContext());
  for (auto tasks : kernel.getOps<scf::ForOp>()) {
    Emitter b(tasks.getLoc(), OpBuilder::atBlockBegin(tasks.getBody()));
    Operation *start = b.index(0).getDefiningOp();
    int64_t registers = 0;
    SmallVector<ReadOp> early;
    for (auto read : llvm::to_vector(tasks.getOps<ReadOp>())) {
      if (read.getPosition().view.getScratch())
        continue;
      registers += llvm::divideCeilSigned(
          getLength(read) * getElementBits(read.getType()), 32);
      if (registers <= kBudget &&
          succeeded(moveOperationDependencies(rewriter, read, start))) {
        read->moveBefore(start);
        early.push_back(read);
      }
    }
    prefetchBeforeWait(kernel, early);
  }
}
