// Stores into stack buffers the tiles that loops carry, which are too large for
// a CPU's registers, and those that would otherwise be recomputed for each use.
// qgeneric-vectorize then makes one loop nest of each store.

#include "KOrder.h"
#include "Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_BUFFERIZETILES
#include "Passes.h.inc"

namespace {

/// Whether the tiles around `op` are whole rows. Results of several widths may
/// then be computed from them.
bool holdsWholeRows(Operation *op) {
  int64_t width = getSchedule(op).tile[kColumn];
  return width > 1 && !getSchedule(op).isMatmul() &&
         llvm::any_of(op->getBlock()->getOps<ReduceOp>(), [](ReduceOp reduce) {
           return getShape(reduce)[kColumn] == 1;
         });
}

struct Buffer {
  /// For tiles like `tile`, which are made by or inside `op`. It holds whole
  /// runs of `length` columns.
  Buffer(Emitter &b, Operation *op, Value tile, int64_t length = 1,
         const Layout &layout = Layout::rowMajor())
      : shape(getShape(tile)) {
    TileBuffer scratch{cast<VectorType>(tile.getType()).getElementType(), shape,
                       layout};
    Position sizes = getUsefulSizes(b, op, shape);
    sizes[kColumn] = holdsWholeRows(op) ? b.index(shape[kColumn])
                                        : b.roundUp(sizes[kColumn], length);
    place = scratch.getPosition(b, scratch.allocate(b), sizes);
  }
  /// The one that `tile` is loaded from.
  explicit Buffer(LoadOp tile)
      : shape(getShape(tile)), place(tile.getPosition()) {}
  Value load(Emitter &b) const { return b.make<LoadOp>(place, shape); }

  Point shape;
  ViewPosition place;
};

void bufferize(Value tile, int64_t length = 1,
               std::optional<Point> vector = {}) {
  Operation *op = tile.getDefiningOp();
  if (!op || isa<LoadOp, IotaOp, arith::ConstantOp>(op))
    return;
  Emitter b(op);
  b.setInsertionPointAfter(op);
  Buffer buffer(b, op, tile, length);
  auto store = b.make<StoreOp>(tile, buffer.place, vector);
  tile.replaceAllUsesExcept(buffer.load(b), store);
}

/// Whether a register tile can write `sum` straight to the result.
bool isOnlyStored(Value sum) {
  auto store = sum.hasOneUse() ? dyn_cast<StoreOp>(*sum.user_begin()) : nullptr;
  return store && store.getPosition().view.getLayout() == Layout::rowMajor();
}

/// Where the buffers hold all of K, no totals wait in memory for a next pass.
bool inlineOnlyPass(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (!trips || !trips->isOne() || !getSchedule(loop).isMatmul() ||
      usesLookupTable(loop) ||
      llvm::any_of(loop->getUsers(), llvm::IsaPred<scf::ForOp>) ||
      !llvm::all_of(loop.getInitArgs(), [](Value initial) {
        return initial.getDefiningOp<arith::ConstantOp>() != nullptr;
      }))
    return false;
  SmallVector<Value> sums(loop.getYieldedValues());
  IRRewriter rewriter(loop);
  if (failed(loop.promoteIfSingleIteration(rewriter)))
    return false;
  for (Value sum : sums)
    if (!isOnlyStored(sum))
      bufferize(sum);
  return true;
}

LogicalResult bufferizeCarried(scf::ForOp loop) {
  if (llvm::none_of(loop.getResults(), isTile))
    return success();
  if (!llvm::all_of(loop.getResults(), isTile) ||
      !loop->getParentOfType<KernelOp>())
    return loop.emitOpError("must carry only tiles, inside a kernel");

  if (staysInRegisters(loop)) {
    // What a loop around it carries is stored already.
    for (Value sum : loop.getResults())
      if (!llvm::all_of(sum.getUsers(), llvm::IsaPred<scf::YieldOp>))
        bufferize(sum);
    return success();
  }

  if (inlineOnlyPass(loop))
    return success();

  Emitter b(loop);
  SmallVector<Buffer> buffers;
  // Tables give a column of accumulators at a time.
  bool isByColumn = usesLookupTable(loop);
  Layout layout =
      isByColumn ? Layout::rowMajor().transposed() : Layout::rowMajor();
  for (Value initial : loop.getInitArgs()) {
    // A loop that goes on from another's totals keeps them where they are.
    auto earlier = initial.getDefiningOp<LoadOp>();
    if (earlier && earlier.getPosition().view.getScratch() &&
        earlier->getBlock() == loop->getBlock() && initial.hasOneUse()) {
      buffers.emplace_back(earlier);
      continue;
    }
    b.make<StoreOp>(initial,
                    buffers.emplace_back(b, loop, initial, 1, layout).place,
                    isByColumn ? Point{kTableRows, 1} : std::optional<Point>());
  }
  // The epilogue wants rows again.
  if (isByColumn) {
    for (Value sum : loop.getResults())
      bufferize(sum, 1, Point{8, 8});
  }
  b.loop(loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
         [&](Value k) {
           loop.getInductionVar().replaceAllUsesWith(k);
           for (auto [carried, buffer] :
                llvm::zip(loop.getRegionIterArgs(), buffers))
             carried.replaceAllUsesWith(buffer.load(b));
           moveLoopBody(loop, b.getBlock());
           OpBuilder::InsertionGuard guard(b);
           for (auto [next, buffer] :
                llvm::zip(loop.getYieldedValues(), buffers)) {
             // Right after its definition, the memory that it reads is intact.
             b.setInsertionPointAfterValue(next);
             b.make<StoreOp>(next, buffer.place);
           }
         });
  replaceOp(loop, llvm::map_to_vector(buffers, [&](const Buffer &buffer) {
              return buffer.load(b);
            }));
  return success();
}

/// Keeps the values that are both reduced and quantized, and their maxima.
void bufferizeAround(ReduceOp reduce) {
  Value values = reduce.getInput();
  while (values.hasOneUse() && values.getDefiningOp() &&
         values.getDefiningOp()->getNumOperands() > 0 &&
         isTile(values.getDefiningOp()->getOperand(0)))
    values = values.getDefiningOp()->getOperand(0);
  bufferize(values,
            getShape(reduce.getInput())[kColumn] / getShape(reduce)[kColumn]);
  if (getShape(reduce) != Point{1, 1} || holdsWholeRows(reduce))
    bufferize(reduce);
}

/// What follows from a row's statistics is computed once for the row.
void bufferizeRowFactors(vector::BroadcastOp factors) {
  if (isTile(factors.getSource()) && holdsWholeRows(factors) &&
      getShape(factors.getSource())[kColumn] == 1 &&
      getElementBits(factors.getType()) >= 8)
    bufferize(factors.getSource());
}

/// A butterfly that reaches into another vector reads its input twice.
void bufferizeBefore(ButterflyOp butterfly) {
  auto distance = static_cast<int64_t>(butterfly.getDistance());
  if (distance >= getSchedule(butterfly).vector[kColumn])
    bufferize(butterfly.getInput(), 2 * distance);
}

/// An epilogue's factor for each column lies a row apart in memory, so a vector
/// of them is gathered. That is done once, and not for each row.
void bufferizeColumnFactors(vector::TransposeOp factors) {
  auto isAcrossRows = [](Operation *user) {
    return isa<vector::BroadcastOp>(user) &&
           getShape(user->getResult(0))[kRow] > 1;
  };
  if (getShape(factors)[kRow] == 1 &&
      factors->getBlock()->getOps<DotOp>().empty() &&
      llvm::any_of(factors->getUsers(), isAcrossRows))
    bufferize(factors);
}

struct BufferizeTiles : impl::BufferizeTilesBase<BufferizeTiles> {
  void runOnOperation() override {
    llvm::for_each(collect<vector::TransposeOp>(getOperation()),
                   bufferizeColumnFactors);
    if (failed(rewriteEach<scf::ForOp>(getOperation(), bufferizeCarried)))
      return signalPassFailure();
    llvm::for_each(collect<ReduceOp>(getOperation()), bufferizeAround);
    llvm::for_each(collect<vector::BroadcastOp>(getOperation()),
                   bufferizeRowFactors);
    llvm::for_each(collect<ButterflyOp>(getOperation()), bufferizeBefore);
    for (auto repeat : collect<RepeatOp>(getOperation()))
      bufferize(repeat.getInput());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
