// How a register tile sums one dot: its steps along K, and where it leaves the
// instruction's own accumulators.

#include "RegisterTile.h"

#include "../Schedule/Packing.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Backend/Generic/DecodingTable.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/IndexAnalysis.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// A sum within both of these has no loop.
static constexpr int64_t kMostUnrolledSteps = 16,
                         kMostUnrolledInstructions = 128;
/// The width of a field whose neighbour is multiplied where it lies.
static constexpr int64_t kFieldBits = 2;

/// The columns of one iteration, which takes whole words.
static int64_t getIterationK(DotOp dot) {
  KOrder steps = KOrder::of(dot);
  // A buffer is only sure to be filled up to a multiple of the shortest step.
  int64_t most = dot.getValidK() ? kShortestStep : getKGranule(dot);
  return std::max(
      {std::min(2 * steps.k, most), steps.getPeriod(), steps.perRead});
}

/// For 4-bit weights whose table has twice as many floats as a vector, and so
/// is best looked up as bytes: the order of a word, whose bytes are decoded at
/// once.
static std::optional<Layout> findWordOfLookups(DotOp dot, int64_t lanes) {
  Operation *decoding = dot.getRhs().getDefiningOp();
  if (!isa<FmaAttr>(dot.getInstruction()) ||
      2 * lanes != DecodingTable::kEntries ||
      !isa<LookupOp, arith::ExtFOp>(decoding))
    return std::nullopt;
  auto load = decoding->getOperand(0).getDefiningOp<LoadOp>();
  if (!load || getElementBits(load.getType()) != DecodingTable::kIndexBits)
    return std::nullopt;
  std::optional<Layout> word = getWordOrder(load.getPosition().view.getLayout(),
                                            DecodingTable::kIndexBits);
  return word && word->size() == lanes ? word : std::nullopt;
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

/// The accumulators that take turns at one fragment.
int64_t RegisterTile::countChains(DotOp dot) const {
  return !dot.getType().getElementType().isInteger() &&
                 sumsInTwoChains(getSchedule(dot), registers[kRow], available)
             ? 2
             : countFields(dot);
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
  int64_t iteration = getSubBlockIterationK(scales);
  Accumulators zeros(
      fragments.size(),
      b.constant(VectorType::get(lanes, info.accumulatorElement), 0));
  Value end =
      dot.getValidK() ? dot.getValidK() : b.index(getShape(scales)[kColumn]);
  return b.loop(
      b.index(0), end, iteration, zeros, [&](Value k, ValueRange carried) {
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
  int64_t iteration = getIterationK(dot);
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
  } else if (auto [base, constant] = splitOffConstant(b, first); !known) {
    skipped = constant / info.k;
    first = base;
  }
  Accumulators accumulators(count * countChains(dot),
                            b.make<MmaBeginOp>(info.registers, instruction));
  accumulators = repeat(
      length, iteration, lanes == 1 ? 1 : info.k, accumulators,
      [&](Value offset, Accumulators &next) {
        // A constant stays apart, so that steps are seen to share words.
        std::optional<int64_t> known = getConstantIntValue(offset);
        Value k = known ? first : b.add(first, offset);
        if (std::optional<Layout> word = findWordOfLookups(dot, lanes)) {
          for (int64_t column = 0; column < iteration; column += word->size())
            addWord(dot, k, skipped + known.value_or(0) + column, *word, next);
          return;
        }
        for (int64_t step : llvm::seq(iteration / info.k))
          addStep(dot, k, skipped + known.value_or(0) / info.k + step, next);
      });
  for (auto [low, high] :
       llvm::zip(accumulators, llvm::drop_begin(accumulators, count)))
    low = b.add(low, countFields(dot) == 1
                         ? high
                         : b.make<arith::ShRSIOp>(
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
          parts = info.k / steps.k, chain = step % countChains(dot),
          count = std::ssize(accumulators) / countChains(dot);
  int64_t together = vectors % 2 == 0 && decodesInPairs(dot) ? 2 : 1;
  auto append = [&](SmallVector<Value> &operand, Value tile,
                    const Fragment &result, unsigned axis, int64_t width) {
    for (int64_t part : llvm::seq(parts))
      operand.push_back(evaluator.get(
          tile,
          {{result.base[axis], k},
           {result.offset[axis], steps.getFirstColumn(step * parts + part)},
           steps.getFragment(width)}));
  };
  for (int64_t i : llvm::seq(count)) {
    SmallVector<Value> lhs, rhs;
    int64_t place = i % together;
    append(rhs, getWeights(dot), fragments[i % vectors - place], kColumn,
           together * lanes);
    if (together > 1)
      rhs.front() = b.slice(rhs.front(), place * lanes, lanes);
    // LLVM cancels this shift against the one that decodes.
    if (step % countFields(dot) != 0)
      rhs.front() = b.shl(rhs.front(), kFieldBits);
    for (int64_t row : llvm::seq(rows))
      append(lhs, dot.getLhs(),
             fragments[std::min((i / vectors * rows + row) * vectors,
                                std::ssize(fragments) - 1)],
             kRow, 1);
    Value &sum = accumulators[chain * count + i];
    Value weights = b.concat(rhs);
    sum = b.make<MmaOp>(dot.getInstruction(), b.concat(lhs), weights, sum);
  }
}

/// The steps of an FMA over one word of 4-bit weights. One half of each byte is
/// decoded at a time, and is used up before the next vector's.
void RegisterTile::addWord(DotOp dot, Value k, int64_t column,
                           const Layout &word,
                           MutableArrayRef<Value> accumulators) {
  constexpr int64_t kBytes = kWordBits / 8;
  int64_t vectors = registers[kColumn];
  KOrder bytes{kBytes, word.at(2)[kColumn], 1};
  for (Point each : Layout::rectangle({2, vectors}).getPoints()) {
    auto [half, vector] = each;
    int64_t first = column + bytes.getFirstColumn(half);
    Value decoded =
        evaluator.get(dot.getRhs(), {{fragments[vector].base[kColumn], k},
                                     {fragments[vector].offset[kColumn], first},
                                     bytes.getFragment(lanes)});
    for (int64_t byte : llvm::seq(kBytes)) {
      Value rhs =
          b.pick(decoded, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
                   return i * kBytes + byte;
                 }));
      for (size_t i = vector; i < fragments.size(); i += vectors) {
        Value lhs = evaluator.get(dot.getLhs(), {{fragments[i].base[kRow], k},
                                                 {fragments[i].offset[kRow],
                                                  first + byte * bytes.stride},
                                                 Layout::rectangle({1, 1})});
        Value &sum =
            accumulators[byte % countChains(dot) * fragments.size() + i];
        sum = b.make<MmaOp>(dot.getInstruction(), lhs, rhs, sum);
      }
    }
  }
}
