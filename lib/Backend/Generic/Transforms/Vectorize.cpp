// Turns each store of a tile into loops that compute and write one vector at a
// time. Where the tile comes from a dot, a step of those loops is a whole
// register tile, summed over K by the instruction.

#include "Passes.h"
#include "RegisterTile.h"
#include "TableMatmul.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

#include <numeric>

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_VECTORIZE
#include "Passes.h.inc"

namespace {

/// A reduction over more columns is a loop.
constexpr int64_t kLongestUnrolled = 128;

class Vectorizer : Evaluator {
public:
  Vectorizer(Emitter &b, StoreOp store, const Target &target)
      : Evaluator(b), store(store), target(target),
        schedule(getSchedule(store)) {}

  void run() {
    Point shape = getShape(store.getValue());
    Position valid = getValidSizes(b, store.getPosition(), shape);
    auto dot = findSource<DotOp>(store.getValue());
    if (dot && usesLookupTable(dot))
      return TableMatmul(b, *this, dot, valid).write(store);
    if (dot || store.getValue().getDefiningOp<scf::ForOp>())
      return storeProduct(valid);

    Point span = schedule.vector;
    if (std::optional<ArrayRef<int64_t>> own = store.getVector())
      span = {own->front(), own->back()};
    if (findSource<ReduceOp>(store.getValue()))
      span = {1, 1};
    // Beside whole rows the schedule's vector is of f32, and would leave most
    // of a vector of bytes empty.
    ViewOp view = store.getPosition().view;
    if (!schedule.isMatmul() && !view.getScratch() && view.getBits() <= 8 &&
        span == Point{1, getLanes(target)} &&
        view.getLayout().digits == Layout::rowMajor().digits)
      span[kColumn] *= 4;
    // A row has few scales, so most of a wider vector would be masked.
    if (!store.getVector() && span[kRow] == 1 && view.getBits() >= 8 &&
        shape[kColumn] * kShortestStep <= schedule.tile[kColumn] &&
        !schedule.isMatmul())
      span[kColumn] = std::min(span[kColumn], getLanes(target));
    // Elements that share a word are written together.
    if (view.getBits() < 8 &&
        view.getLayout().digits == Layout::rowMajor().digits)
      span[kColumn] =
          std::lcm(span[kColumn],
                   view.getLayout().packing.resolve(view.getBits()).count);
    for (unsigned axis : {kRow, kColumn})
      span[axis] = std::gcd(span[axis], shape[axis]);
    Layout layout = store.getPosition().view.getLayout().clip(span);
    forEach(valid[kRow], span[kRow], [&](Value row) {
      forEach(valid[kColumn], span[kColumn],
              [&](Value column) { copy({{row, column}, {0, 0}, layout}); });
    });
  }

private:
  /// A loop, unless it is known to run once.
  void forEach(Value end, int64_t step, function_ref<void(Value)> body) {
    if (getConstantIntValue(end) == step)
      body(nullptr);
    else
      b.loop(b.index(0), end, step, body);
  }

  /// In a panel, the fragment is several vectors, which are read together.
  void copy(Fragment fragment) {
    auto &digits = fragment.layout.digits;
    auto *rows = llvm::find_if(
        digits, [](const Digit &digit) { return digit.axis == kRow; });
    Layout starts;
    if (store.getPosition().view.getScratch() && rows != digits.end()) {
      starts.digits.assign(digits.begin(), rows);
      digits.erase(digits.begin(), rows);
    }
    auto parts = llvm::map_to_vector(starts.getPoints(), [&](Point start) {
      return fragment.shifted(start);
    });
    for (const Fragment &part : parts)
      get(store.getValue(), part);
    for (const Fragment &part : parts)
      write(store, part, get(store.getValue(), part));
  }

  void storeProduct(Position valid) {
    int64_t lanes = getColumnsPerVector(schedule);
    int64_t widest = countVectors(schedule, 1) * lanes;
    // Inner products have no padding, so the columns left over go one by one.
    Value end = valid[kColumn];
    if (lanes == 1)
      end = b.sub(end, b.rem(end, widest));
    // Columns go outside, so that one panel of weights stays in cache.
    forEach(end, widest,
            [&](Value panel) { storePanel(panel, widest, valid[kRow]); });
    if (lanes == 1 && getConstantIntValue(b.sub(valid[kColumn], end)) != 0)
      b.loop(end, valid[kColumn], 1,
             [&](Value column) { storePanel(column, 1, valid[kRow]); });
  }

  /// The rows that are left over get lower and lower register tiles.
  void storePanel(Value panel, int64_t width, Value rows) {
    int64_t lanes = getColumnsPerVector(schedule);
    Value first = b.index(0);
    for (int64_t height = schedule.registers[kRow]; height > 0;
         height = static_cast<int64_t>(llvm::bit_floor<uint64_t>(height - 1))) {
      Value end = b.sub(rows, b.rem(b.sub(rows, first), height));
      Point registers = {
          height, std::min(countVectors(schedule, height), width / lanes)};
      auto storeColumns = [&](Value offset) {
        Value column = panel && offset ? b.add(panel, offset)
                       : panel         ? panel
                                       : offset;
        b.loop(first, end, height, [&](Value row) {
          RegisterTile(b, *this, {row, column}, registers, lanes,
                       target.vectorRegisters)
              .write(store);
        });
      };
      if (getConstantIntValue(b.sub(end, first)) != 0)
        forEach(b.index(width), registers[kColumn] * lanes, storeColumns);
      first = end;
    }
  }

  Value multiply(DotOp, const Fragment &) override {
    llvm_unreachable("a dot's fragments are bound before they are used");
  }

  SmallVector<Fragment> getRuns(const Fragment &results,
                                int64_t length) override {
    // Several vectors at a time keep a long row's additions independent.
    int64_t lanes = std::gcd(
        schedule.vector[kColumn] * (length > kLongestUnrolled ? 4 : 1), length);
    Fragment first{results.base, results.offset, Layout::rectangle({1, lanes})};
    if (Value column = results.base[kColumn])
      first.base[kColumn] = b.mul(column, length);
    SmallVector<Fragment> parts;
    for (int64_t column = 0; column < length; column += lanes)
      parts.push_back(first.shifted({0, column}));
    return parts;
  }

  Value combineParts(Value tile, ArrayRef<Fragment> parts,
                     function_ref<Value(Value, Value)> combine) override {
    int64_t step = parts.front().layout.size(),
            length = step * std::ssize(parts);
    if (length <= kLongestUnrolled)
      return Evaluator::combineParts(tile, parts, combine);
    return b.loop(
        b.index(step), b.index(length), step, get(tile, parts.front()),
        [&](Value column, ValueRange total) -> SmallVector<Value> {
          Fragment part = parts.front();
          part.base[kColumn] = b.add(part.getBase(b, kColumn), column);
          return {combine(total.front(), get(tile, part))};
        })[0];
  }

  StoreOp store;
  const Target &target;
  const Schedule &schedule;
};

struct Vectorize : impl::VectorizeBase<Vectorize> {
  void runOnOperation() override {
    if (failed(Evaluator::verifyTiles(getOperation())))
      return signalPassFailure();
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (auto loop : collect<scf::ForOp>(getOperation())) {
      if (llvm::any_of(loop.getResults(), isTile) &&
          !(staysInRegisters(loop) &&
            llvm::all_of(loop->getUsers(), llvm::IsaPred<StoreOp>))) {
        loop.emitOpError("carries a tile; run qgeneric-bufferize-tiles first");
        return signalPassFailure();
      }
    }
    for (auto store : collect<StoreOp>(getOperation())) {
      Emitter b(store);
      Vectorizer(b, store, *target).run();
      store.erase();
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
