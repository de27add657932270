// How a register tile goes through a K loop, and where its totals are kept.

#include "RegisterTile.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

static constexpr int64_t kLongestShortStep = 64;

/// The dots that `tile` is computed from, in order.
static SmallVector<DotOp> findDots(Value tile) {
  SmallVector<DotOp> dots;
  llvm::SetVector<Value> tiles;
  tiles.insert(tile);
  for (size_t i = 0; i < tiles.size(); ++i) {
    if (auto dot = tiles[i].getDefiningOp<DotOp>())
      dots.push_back(dot);
    else if (Operation *op = tiles[i].getDefiningOp())
      tiles.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  llvm::sort(dots,
             [](DotOp lhs, DotOp rhs) { return lhs->isBeforeInBlock(rhs); });
  return dots;
}

RegisterTile::RegisterTile(Emitter &b, Evaluator &evaluator, Position corner,
                           Point registers, int64_t lanes, int64_t available)
    : b(b), evaluator(evaluator), registers(registers), lanes(lanes),
      available(available) {
  for (Point point : Layout::rectangle(registers).getPoints())
    fragments.push_back({corner,
                         {point[kRow], point[kColumn] * lanes},
                         Layout::rectangle({1, lanes})});
}

void RegisterTile::write(StoreOp store) {
  prepare(store.getValue());
  for (const Fragment &fragment : fragments)
    evaluator.write(store, fragment, evaluator.get(store.getValue(), fragment));
}

void RegisterTile::prepare(Value tile) {
  auto bind = [&](Value source, const Accumulators &accumulators) {
    for (auto [fragment, sum] : llvm::zip(fragments, accumulators))
      evaluator.bind(source, fragment, sum);
  };
  if (tile.getDefiningOp<scf::ForOp>())
    return bind(tile, runLoop(cast<OpResult>(tile)));
  for (DotOp dot : findDots(tile))
    bind(dot, sumExactly(dot));
}

RegisterTile::Accumulators RegisterTile::get(Value tile) {
  prepare(tile);
  return llvm::map_to_vector(fragments, [&](const Fragment &fragment) {
    return evaluator.get(tile, fragment);
  });
}

/// A copy of the body of `loop`, whose tiles only serve to be followed.
static IRMapping copyBody(Emitter &b, scf::ForOp loop, Value k) {
  IRMapping copies;
  copies.map(loop.getInductionVar(), k);
  for (Value tile : loop.getRegionIterArgs())
    copies.map(tile, b.constant(tile.getType(), 0));
  for (Operation &op : loop.getBody()->without_terminator())
    b.clone(op, copies);
  return copies;
}

/// The rows whose partial accumulators fit in registers beside the operands.
/// It is 0 if the totals can stay there too.
int64_t RegisterTile::countRowsAtOnce(DotOp dot) const {
  int64_t vectors = registers[kColumn], chunk = getExactK(dot),
          depth = getShape(dot.getLhs())[kColumn];
  int64_t sets = chunk && chunk < depth ? 2 : 1;
  int64_t room = available - vectors - 2;
  // Only a short step makes the totals worth a register, or their spills dear.
  if (depth > kLongestShortStep || std::ssize(fragments) * (sets + 1) <= room ||
      registers[kRow] == 1)
    return 0;
  int64_t most = std::max<int64_t>(room / (sets * vectors), 1);
  return llvm::divideCeilSigned(registers[kRow],
                                llvm::divideCeilSigned(registers[kRow], most));
}

/// Makes a loop like that of `result`, which carries only these fragments.
RegisterTile::Accumulators RegisterTile::runLoop(OpResult result) {
  auto loop = cast<scf::ForOp>(result.getOwner());
  unsigned number = result.getResultNumber();
  if (int64_t rows =
          countRowsAtOnce(findDots(loop.getYieldedValues()[number]).front()))
    return runLoopInMemory(result, rows);
  return b.loop(
      loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
      get(loop.getInitArgs()[number]), [&](Value k, ValueRange carried) {
        IRMapping copies = copyBody(b, loop, k);
        for (auto [fragment, sum] : llvm::zip(fragments, carried))
          evaluator.bind(copies.lookup(loop.getRegionIterArgs()[number]),
                         fragment, sum);
        return get(copies.lookup(loop.getYieldedValues()[number]));
      });
}

/// The same with the totals on the stack. Their accesses are volatile, or LLVM
/// would move them into registers and then spill whatever it liked. A step
/// finishes some rows before it starts the next, and all share its weights.
RegisterTile::Accumulators RegisterTile::runLoopInMemory(OpResult result,
                                                         int64_t rowsAtOnce) {
  auto loop = cast<scf::ForOp>(result.getOwner());
  unsigned number = result.getResultNumber();
  Accumulators totals = get(loop.getInitArgs()[number]);
  Type type = totals.front().getType();
  int64_t bytes = lanes * getElementBits(type) / 8;
  Value memory =
      allocateLocal(b, LLVM::LLVMArrayType::get(type, totals.size()), bytes);
  auto load = [&](size_t i) -> Value {
    return b.make<LLVM::LoadOp>(type, b.advance(memory, i * bytes), bytes,
                                true);
  };
  auto store = [&](size_t i, Value total) {
    b.make<LLVM::StoreOp>(total, b.advance(memory, i * bytes), bytes, true);
  };

  for (auto [i, total] : llvm::enumerate(totals))
    store(i, total);
  b.loop(loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
         [&](Value k) {
           IRMapping copies = copyBody(b, loop, k);
           Value carried = copies.lookup(loop.getRegionIterArgs()[number]),
                 next = copies.lookup(loop.getYieldedValues()[number]);
           // Weights from a buffer are better read again than spilled.
           if (!getWeights(findDots(next).front()).getDefiningOp<LoadOp>())
             sharedStart = b.index(0);
           size_t count = rowsAtOnce * registers[kColumn];
           for (size_t first = 0; first < fragments.size(); first += count) {
             RegisterTile part = *this;
             part.fragments = llvm::to_vector(
                 ArrayRef(fragments).drop_front(first).take_front(count));
             part.prepare(next);
             for (auto [i, fragment] : llvm::enumerate(part.fragments)) {
               evaluator.bind(carried, fragment, load(first + i));
               store(first + i, evaluator.get(next, fragment));
             }
           }
         });
  return llvm::map_to_vector(llvm::seq(totals.size()), load);
}
