#include "RegisterTile.h"

#include "mlir/IR/IRMapping.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// A sum within both of these has no loop.
static constexpr int64_t kMostUnrolledSteps = 16,
                         kMostUnrolledInstructions = 96;
/// The width of a field whose neighbour is multiplied where it lies.
static constexpr int64_t kFieldBits = 2;

/// The columns of one iteration, which takes whole words.
static int64_t getIterationK(const KOrder &steps) {
  return std::max({2 * steps.k, steps.getPeriod(), steps.perRead});
}

RegisterTile::RegisterTile(Emitter &b, Evaluator &evaluator, Position corner,
                           Point registers, int64_t lanes)
    : b(b), evaluator(evaluator), registers(registers), lanes(lanes) {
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
  Accumulators accumulators;
  if (tile.getDefiningOp<scf::ForOp>()) {
    accumulators = runLoop(cast<OpResult>(tile));
  } else if (auto dot = findSource<DotOp>(tile)) {
    tile = dot;
    accumulators = sumExactly(dot);
  }
  for (auto [fragment, sum] : llvm::zip(fragments, accumulators))
    evaluator.bind(tile, fragment, sum);
}

RegisterTile::Accumulators RegisterTile::get(Value tile) {
  prepare(tile);
  return llvm::map_to_vector(fragments, [&](const Fragment &fragment) {
    return evaluator.get(tile, fragment);
  });
}

/// Makes a loop like that of `result`, which carries only these fragments.
RegisterTile::Accumulators RegisterTile::runLoop(OpResult result) {
  auto loop = cast<scf::ForOp>(result.getOwner());
  unsigned number = result.getResultNumber();
  return b.loop(
      loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
      get(loop.getInitArgs()[number]), [&](Value k, ValueRange carried) {
        // The copies of the tiles only serve to be followed.
        IRMapping copies;
        copies.map(loop.getInductionVar(), k);
        for (Value tile : loop.getRegionIterArgs())
          copies.map(tile, b.constant(tile.getType(), 0));
        for (Operation &op : loop.getBody()->without_terminator())
          b.clone(op, copies);
        for (auto [fragment, sum] : llvm::zip(fragments, carried))
          evaluator.bind(copies.lookup(loop.getRegionIterArgs()[number]),
                         fragment, sum);
        return get(copies.lookup(loop.getYieldedValues()[number]));
      });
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
  return isRaw && registers[kRow] == 1 ? 2 : 1;
}

/// The K that the instruction's own accumulator is sure to hold, or 0 for any.
int64_t RegisterTile::getExactK(DotOp dot) const {
  InstructionInfo info = dot.getInstruction().getInfo();
  // A second field gets half of the steps, and fills four times as fast.
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(info.exactSteps / countFields(dot) * info.k));
}

/// Splits K wherever that accumulator could overflow.
RegisterTile::Accumulators RegisterTile::sumExactly(DotOp dot) {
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
  if (int64_t chunk = getExactK(dot))
    iteration = std::min(iteration, chunk);
  size_t count = fragments.size();
  Accumulators accumulators(count * countFields(dot),
                            b.make<MmaBeginOp>(info.registers, instruction));
  accumulators =
      repeat(length, iteration, info.k, accumulators,
             [&](Value offset, Accumulators &next) {
               // A constant stays apart, so that steps are seen to share words.
               std::optional<int64_t> known = getConstantIntValue(offset);
               Value k = known ? first : b.add(first, offset);
               for (int64_t step : llvm::seq(iteration / info.k))
                 addStep(dot, k, known.value_or(0) / info.k + step, next);
             });
  for (auto [low, high] :
       llvm::zip(accumulators, llvm::drop_begin(accumulators, count)))
    low = b.add(low, b.make<arith::ShRSIOp>(
                         high, b.constant(info.registers, kFieldBits)));
  accumulators.truncate(count);
  for (Value &sum : accumulators)
    sum = b.make<MmaFinishOp>(VectorType::get(lanes, info.accumulatorElement),
                              instruction, sum);
  return accumulators;
}

void RegisterTile::addStep(DotOp dot, Value k, int64_t step,
                           MutableArrayRef<Value> accumulators) {
  KOrder steps = KOrder::of(dot);
  int64_t field = step % countFields(dot);
  auto getOperand = [&](Value tile, const Fragment &result, unsigned axis,
                        int64_t rows) {
    return evaluator.get(tile,
                         {{result.base[axis], k},
                          {result.offset[axis], steps.getFirstColumn(step)},
                          steps.getFragment(rows)});
  };
  for (auto [fragment, sum] : llvm::zip(
           fragments, accumulators.drop_front(field * fragments.size()))) {
    // LLVM cancels this shift against the one that decodes.
    Value rhs = getOperand(dot.getRhs(), fragment, kColumn, lanes);
    if (field)
      rhs = b.shl(rhs, kFieldBits);
    sum = b.make<MmaOp>(dot.getInstruction(),
                        getOperand(dot.getLhs(), fragment, kRow, 1), rhs, sum);
  }
}
