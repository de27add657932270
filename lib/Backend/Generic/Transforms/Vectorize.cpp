// Turns each store of a tile into loops that compute and write one vector at a
// time. Where the tile comes from a dot, a step of those loops is a whole
// register tile, summed over K by the instruction.

#include "BlockReduction.h"
#include "Passes.h"
#include "RegisterTile.h"
#include "TableMatmul.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/IndexAnalysis.h"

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
    if (auto reduce = store.getValue().getDefiningOp<ReduceOp>())
      if (int64_t count = countBlocksAtOnce(reduce, getLanes(target)))
        return storeBlocks(reduce, count, valid);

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

  /// The blocks that are left over go one by one.
  void storeBlocks(ReduceOp reduce, int64_t most, Position valid) {
    Value middle = b.sub(valid[kColumn], b.rem(valid[kColumn], most));
    forEach(valid[kRow], 1, [&](Value row) {
      padLastVector(row, valid[kColumn]);
      auto storeRange = [&](Value first, Value end, int64_t count) {
        if (getConstantIntValue(b.sub(end, first)) == 0)
          return;
        b.loop(first, end, count, [&](Value column) {
          write(store, {{row, column}, {0, 0}, Layout::rectangle({1, count})},
                reduceBlocks(b, *this, reduce, {row, column}, count,
                             getLanes(target)));
        });
      };
      storeRange(b.index(0), middle, most);
      storeRange(middle, valid[kColumn], 1);
    });
  }

  /// Scales are computed from whole vectors of a buffer. What the stack held
  /// before would often be subnormal there, and slow, so it becomes 1.0.
  void padLastVector(Value row, Value columns) {
    constexpr int64_t kOne = 0x3F800000;
    int64_t lanes = getLanes(target);
    if (!store.getPosition().view.getScratch() ||
        getShape(store.getValue())[kColumn] % lanes != 0 ||
        isMultipleOf(columns, lanes))
      return;
    Value last = b.mul(b.div(b.max(b.sub(columns, 1), 0), lanes), lanes);
    write(store, {{row, last}, {0, 0}, Layout::rectangle({1, lanes})},
          b.constant(VectorType::get(lanes, b.getI32Type()), kOne));
  }

  void storeProduct(Position valid) {
    int64_t lanes = getColumnsPerVector(schedule);
    int64_t widest = countVectors(schedule, 1) * lanes;
    // Inner products have no padding, so the columns left over go one by one.
    Value end = valid[kColumn];
    if (lanes == 1)
      end = b.sub(end, b.rem(end, widest));
    int64_t rest = countNarrowColumns(valid[kColumn], widest);
    end = b.sub(end, rest);
    // Columns go outside, so that one panel of weights stays in cache.
    forEach(end, widest,
            [&](Value panel) { storePanel(panel, widest, valid); });
    if (rest)
      storePanel(end, lanes, valid);
    if (lanes == 1 && getConstantIntValue(b.sub(valid[kColumn], end)) != 0)
      b.loop(end, valid[kColumn], 1,
             [&](Value column) { storePanel(column, 1, valid); });
  }

  /// The last columns, if they fit in one vector and the result is so narrow
  /// that a panel of their own is worth compiling.
  int64_t countNarrowColumns(Value columns, int64_t panel) const {
    constexpr int64_t kMostPanels = 6;
    int64_t lanes = getColumnsPerVector(schedule);
    int64_t known = getConstantIntValue(columns).value_or(0);
    return lanes > 1 && panel > lanes && known > panel &&
                   known < kMostPanels * panel && known % panel <= lanes
               ? known % panel
               : 0;
  }

  /// The rows that are left over get lower and lower register tiles.
  void storePanel(Value panel, int64_t width, Position valid) {
    int64_t lanes = getColumnsPerVector(schedule);
    Value rows = valid[kRow];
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
      int64_t step = registers[kColumn] * lanes;
      Value columns = b.index(width);
      if (step < width)
        columns =
            b.min(panel ? b.sub(valid[kColumn], panel) : valid[kColumn], width);
      if (getConstantIntValue(b.sub(end, first)) != 0)
        forEach(columns, step, storeColumns);
      first = end;
    }
  }

  /// The columns of a block read its scale through the first of them, so that
  /// it is checked against bounds and gathered only once.
  Value evaluate(Operation *op, const Fragment &fragment) override {
    auto load = dyn_cast<LoadOp>(op);
    int64_t size =
        load && load.getBlockAttr() ? load.getBlockAttr().getColumns() : 0;
    if (size <= 1 || fragment.offset[kColumn] % size == 0 || load.getStep() ||
        load.getOrigin())
      return Evaluator::evaluate(op, fragment);
    int64_t within = fragment.offset[kColumn] % size;
    Fragment first = fragment.shifted({0, -within});
    Value start = first.within(b, load.getPosition()).position[kColumn];
    int64_t last = within + fragment.layout.getSpan()[kColumn] - 1;
    return last < size && addsWithoutCarry(start, last, size)
               ? get(load, first)
               : Evaluator::evaluate(op, fragment);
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
