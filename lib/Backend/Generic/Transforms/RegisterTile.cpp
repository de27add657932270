#include "RegisterTile.h"

#include "../Schedule/Packing.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// A sum within both of these has no loop.
static constexpr int64_t kMostUnrolledSteps = 16,
                         kMostUnrolledInstructions = 128;
static constexpr int64_t kLongestShortStep = 64;
/// The width of a field whose neighbour is multiplied where it lies.
static constexpr int64_t kFieldBits = 2;

/// The columns of one iteration, which takes whole words.
static int64_t getIterationK(const KOrder &steps) {
  return std::max({2 * steps.k, steps.getPeriod(), steps.perRead});
}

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

/// A loop, or its iterations in a row if they are known to cover little of K.
RegisterTile::Accumulators
RegisterTile::repeat(Value end, int64_t step, int64_t instructionK,
                     Accumulators carried,
                     function_ref<void(Value, Accumulators &)> body) {
  std::optional<int64_t> known = getConstantIntValue(end);
  int64_t mostSteps = std::min(kMostUnrolledSteps, kMostUnrolledInstructions /
                                                       std::ssize(fragments));
  if (known && *known <= std::max(step, mostSteps * instructionK)) {
    for (int64_t k = 0; k < *known; k += step)
      body(b.index(k), carried);
    return carried;
  }
  return b.loop(b.index(0), end, step, carried,
                [&](Value k, ValueRange earlier) {
                  Accumulators next(earlier);
                  body(k, next);
                  return next;
                });
}

/// With one row, decoding costs more than multiplying. So every second field of
/// 2-bit weights is not shifted down: its products come out four times too
/// large, and are summed apart.
int64_t RegisterTile::countFields(DotOp dot) const {
  auto widen = dot.getRhs().getDefiningOp<arith::ExtUIOp>();
  bool isRaw = widen && widen.getIn().getDefiningOp<LoadOp>() &&
               getElementBits(widen.getIn().getType()) == kFieldBits;
  return isRaw && registers[kRow] == 1 &&
                 dot.getInstruction().getInfo().shape[kRow] == 1
             ? 2
             : 1;
}

/// The K that the instruction's own accumulator is sure to hold, or 0 for any.
int64_t RegisterTile::getExactK(DotOp dot) const {
  InstructionInfo info = dot.getInstruction().getInfo();
  // A second field gets half of the steps, and fills four times as fast.
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(info.exactSteps / countFields(dot) * info.k));
}

/// Sums each sub-block apart, in as many parts as keep it exact, and multiplies
/// those by its scale.
RegisterTile::Accumulators RegisterTile::sumSubBlocks(DotOp dot, Value scales) {
  InstructionInfo info = dot.getInstruction().getInfo();
  int64_t length = findData(scales).getBlockAttr().getColumns();
  int64_t chunk = std::gcd(getExactK(dot), length);
  // An iteration takes whole words of high bits.
  int64_t iteration = std::max(length, kWordBits);
  Accumulators zeros(
      fragments.size(),
      b.constant(VectorType::get(lanes, info.accumulatorElement), 0));
  return b.loop(
      b.index(0), b.index(getShape(scales)[kColumn]), iteration, zeros,
      [&](Value k, ValueRange carried) {
        Accumulators totals(carried);
        for (int64_t first = 0; first < iteration; first += chunk) {
          Accumulators parts = sum(dot, b.add(k, first), b.index(chunk));
          for (auto [fragment, part, total] :
               llvm::zip(fragments, parts, totals)) {
            Fragment entries{{fragment.base[kColumn], k},
                             {fragment.offset[kColumn], first - first % length},
                             Layout::rectangle({lanes, 1})};
            total = b.add(b.mul(part, evaluator.get(scales, entries)), total);
          }
        }
        return totals;
      });
}

/// Splits K wherever that accumulator could overflow.
RegisterTile::Accumulators RegisterTile::sumExactly(DotOp dot) {
  if (auto scaled = dot.getRhs().getDefiningOp<WithScalesOp>())
    return sumSubBlocks(dot, scaled.getScales());
  InstructionInfo info = dot.getInstruction().getInfo();
  int64_t longest = getShape(dot.getLhs())[kColumn];
  Value depth = dot.getValidK() ? dot.getValidK() : b.index(longest);
  int64_t chunk = getExactK(dot);
  if (chunk == 0 || chunk >= longest)
    return sum(dot, b.index(0), depth);
  // A loop of a known length is unrolled or, at least, well predicted.
  std::optional<int64_t> size = getConstantIntValue(
      findData(dot.getLhs()).getPosition().view.getColumns());
  bool isEven = longest % chunk == 0 &&
                (!dot.getValidK() || (size && *size % chunk == 0));
  Accumulators zeros(
      fragments.size(),
      b.constant(VectorType::get(lanes, info.accumulatorElement), 0));
  return repeat(
      depth, chunk, info.k, zeros, [&](Value k, Accumulators &totals) {
        Accumulators parts = sum(
            dot, k, isEven ? b.index(chunk) : b.min(b.sub(depth, k), chunk));
        for (auto [part, total] : llvm::zip(parts, totals))
          total = b.add(part, total);
      });
}

RegisterTile::Accumulators RegisterTile::sum(DotOp dot, Value first,
                                             Value length) {
  Instruction instruction = dot.getInstruction();
  InstructionInfo info = instruction.getInfo();
  int64_t iteration = getIterationK(KOrder::of(dot));
  for (int64_t most : {getExactK(dot), getConstantIntValue(length).value_or(0)})
    if (llvm::isPowerOf2_64(most) && most >= KOrder::of(dot).getPeriod())
      iteration = std::min(iteration, most);
  int64_t vectors = registers[kColumn], rows = info.shape[kRow];
  int64_t count =
      llvm::divideCeilSigned(std::ssize(fragments) / vectors, rows) * vectors;
  int64_t skipped = 0;
  if (std::optional<int64_t> known = getConstantIntValue(first);
      known && sharedStart) {
    skipped = *known / info.k;
    first = sharedStart;
  }
  Accumulators accumulators(count * countFields(dot),
                            b.make<MmaBeginOp>(info.registers, instruction));
  accumulators = repeat(
      length, iteration, info.k, accumulators,
      [&](Value offset, Accumulators &next) {
        // A constant stays apart, so that steps are seen to share words.
        std::optional<int64_t> known = getConstantIntValue(offset);
        Value k = known ? first : b.add(first, offset);
        for (int64_t step : llvm::seq(iteration / info.k))
          addStep(dot, k, skipped + known.value_or(0) / info.k + step, next);
      });
  for (auto [low, high] :
       llvm::zip(accumulators, llvm::drop_begin(accumulators, count)))
    low = b.add(low, b.make<arith::ShRSIOp>(
                         high, b.constant(info.registers, kFieldBits)));
  accumulators.truncate(count);
  for (Value &sum : accumulators)
    sum = b.make<MmaFinishOp>(
        VectorType::get(rows * lanes, info.accumulatorElement), instruction,
        sum);
  return llvm::map_to_vector(llvm::seq(std::ssize(fragments)), [&](int64_t i) {
    int64_t row = i / vectors;
    return b.slice(accumulators[row / rows * vectors + i % vectors],
                   row % rows * lanes, lanes);
  });
}

/// An instruction may take several rows, and several vectors along K. Rows that
/// the tile lacks repeat its last one.
void RegisterTile::addStep(DotOp dot, Value k, int64_t step,
                           MutableArrayRef<Value> accumulators) {
  InstructionInfo info = dot.getInstruction().getInfo();
  KOrder steps = KOrder::of(dot);
  int64_t vectors = registers[kColumn], rows = info.shape[kRow],
          parts = info.k / steps.k, field = step % countFields(dot),
          count = std::ssize(accumulators) / countFields(dot);
  auto append = [&](SmallVector<Value> &operand, Value tile,
                    const Fragment &result, unsigned axis) {
    for (int64_t part : llvm::seq(parts))
      operand.push_back(evaluator.get(
          tile,
          {{result.base[axis], k},
           {result.offset[axis], steps.getFirstColumn(step * parts + part)},
           steps.getFragment(axis == kRow ? 1 : lanes)}));
  };
  for (int64_t i : llvm::seq(count)) {
    SmallVector<Value> lhs, rhs;
    append(rhs, getWeights(dot), fragments[i % vectors], kColumn);
    // LLVM cancels this shift against the one that decodes.
    if (field)
      rhs.front() = b.shl(rhs.front(), kFieldBits);
    for (int64_t row : llvm::seq(rows))
      append(lhs, dot.getLhs(),
             fragments[std::min((i / vectors * rows + row) * vectors,
                                std::ssize(fragments) - 1)],
             kRow);
    Value &sum = accumulators[field * count + i];
    Value weights = b.concat(rhs);
    sum = b.make<MmaOp>(dot.getInstruction(), b.concat(lhs), weights, sum);
  }
}
