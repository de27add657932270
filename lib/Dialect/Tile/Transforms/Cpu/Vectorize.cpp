// Turns each store of a tile into loops that compute and write one vector at a
// time. Where the tile comes from a dot, a step of those loops is a whole
// register tile, summed over K by the instruction.

#include "../Fragments/Evaluator.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Schedule/Packing.h"

#include <numeric>

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_VECTORIZE
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

class Vectorizer : Evaluator {
public:
  Vectorizer(Emitter &b, StoreOp store)
      : Evaluator(b), store(store), schedule(getPlanAround(store)) {}

  void run() {
    Point shape = getShape(store.getValue());
    Position valid = getValidSizes(b, store.getPlace(), shape);
    if (auto dot = findSource<DotOp>(store.getValue()))
      return storeProduct(dot, valid);

    Point span = schedule.vector;
    if (std::optional<ArrayRef<int64_t>> own = store.getVector())
      span = {own->front(), own->back()};
    if (findSource<ReduceOp>(store.getValue()))
      span = {1, 1};
    // Elements that share a word are written together.
    ViewOp view = store.getPlace().view;
    if (view.getBits() < 8 &&
        view.getLayout().digits == Layout::rowMajor().digits)
      span[kColumn] =
          std::lcm(span[kColumn],
                   view.getLayout().packing.resolve(view.getBits()).count);
    for (unsigned axis : {kRow, kColumn})
      span[axis] = std::gcd(span[axis], shape[axis]);
    Layout layout = store.getPlace().view.getLayout().clip(span);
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

  void copy(const Fragment &fragment) {
    write(store, fragment, get(store.getValue(), fragment));
  }

  void storeProduct(DotOp dot, Position valid) {
    info = dot.getInstruction().getInfo();
    registerTile = {schedule.registers[kRow] * info.shape[kRow],
                    schedule.registers[kColumn] * info.shape[kColumn]};
    // Columns go outside, so that one panel of weights stays in the first
    // cache.
    forEach(valid[kColumn], registerTile[kColumn], [&](Value column) {
      forEach(valid[kRow], registerTile[kRow], [&](Value row) {
        SmallVector<Value> sums = sumExactly(dot, {row, column});
        Layout order = Layout::rectangle(schedule.registers);
        for (auto [point, sum] : llvm::zip(order.getPoints(), sums)) {
          Fragment fragment{{row, column},
                            {point[kRow] * info.shape[kRow],
                             point[kColumn] * info.shape[kColumn]},
                            info.result.fragment};
          bind(dot, fragment, sum);
          copy(fragment);
        }
      });
    });
  }

  bool isDirect() const { return schedule.copy == CopyMethod::Direct; }
  /// The instruction steps in one iteration of the innermost loop.
  int64_t getUnrolling() const { return isDirect() ? kStepsPerLoad : 2; }

  /// Splits K wherever the instruction's own accumulator could overflow.
  SmallVector<Value> sumExactly(DotOp dot, Position corner) {
    int64_t longest = getShape(dot.getLhs())[kColumn];
    Value depth = dot.getDepth() ? dot.getDepth() : b.index(longest);
    int64_t chunk =
        info.exactSteps / getUnrolling() * getUnrolling() * info.depth;
    if (chunk == 0 || chunk >= longest)
      return sum(dot, corner, b.index(0), depth);
    SmallVector<Value> zeros(Layout::rectangle(schedule.registers).size(),
                             b.constant(getSumType(), 0));
    return b.loop(b.index(0), depth, chunk, zeros,
                  [&](Value k, ValueRange totals) {
                    SmallVector<Value> sums =
                        sum(dot, corner, k, b.min(b.add(k, chunk), depth));
                    for (auto [part, total] : llvm::zip(sums, totals))
                      part = b.add(part, total);
                    return sums;
                  });
  }

  VectorType getSumType() const {
    return VectorType::get(info.result.fragment.size(), info.sumElement);
  }

  SmallVector<Value> sum(DotOp dot, Position corner, Value first, Value end) {
    Instruction instruction = dot.getInstruction();
    SmallVector<Value> sums(
        Layout::rectangle(schedule.registers).size(),
        b.make<MmaBeginOp>(getAccumulatorType(info), instruction));
    sums = b.loop(first, end, getUnrolling() * info.depth, sums,
                  [&](Value k, ValueRange carried) {
                    SmallVector<Value> next(carried);
                    for (int64_t step : llvm::seq(getUnrolling()))
                      addStep(dot, corner, k, step, next);
                    return next;
                  });
    for (Value &sum : sums)
      sum = b.make<MmaFinishOp>(getSumType(), instruction, sum);
    return sums;
  }

  void addStep(DotOp dot, Position corner, Value k, int64_t step,
               MutableArrayRef<Value> sums) {
    Layout order = Layout::rectangle(schedule.registers);
    for (auto [point, sum] : llvm::zip(order.getPoints(), sums)) {
      Value rhs = getRhs(dot, {corner[kColumn], k},
                         point[kColumn] * info.shape[kColumn], step);
      covered = {registerTile[kRow], getUnrolling() * info.depth};
      Value lhs = get(dot.getLhs(),
                      {{corner[kRow], k},
                       {point[kRow] * info.shape[kRow], step * info.depth},
                       info.lhs.fragment});
      covered.reset();
      sum = b.make<MmaOp>(dot.getInstruction(), lhs, rhs, sum);
    }
  }

  Value getRhs(DotOp dot, Position base, int64_t row, int64_t step) {
    covered = {registerTile[kColumn], getUnrolling() * info.depth};
    if (!isDirect())
      return get(dot.getRhs(),
                 {base, {row, step * info.depth}, info.rhs.fragment});
    // The steps of an iteration share their bytes, so they are decoded
    // together.
    Layout steps = info.rhs.fragment;
    int64_t length = steps.size();
    steps.digits.insert(steps.digits.begin(),
                        {kColumn, info.depth, getUnrolling()});
    return b.slice(get(dot.getRhs(), {base, {row, 0}, steps}), step * length,
                   length);
  }

  /// An iteration starts in bounds. It stays there if it divides the size, and
  /// stays in padding if it divides that. Padding only reaches sums that are
  /// not stored or, along K, integer products whose lhs is zero.
  void relaxBounds(LoadOp load, Place &place) override {
    if (!covered || place.view.getScratch())
      return;
    for (unsigned axis : {kRow, kColumn}) {
      int64_t span = (*covered)[axis];
      IndexMap map = IndexMap::of(load, axis);
      if (map.step != 1 || map.origin % span != 0)
        continue;
      std::optional<int64_t> size =
          getConstantIntValue(place.view.getSizes()[axis]);
      bool isHarmless = axis == kRow || info.sumElement.isInteger();
      place.inBounds[axis] |=
          (size && *size % span == 0) ||
          (isHarmless && place.view.getLayout().getGranule(axis) % span == 0);
    }
  }

  Value multiply(DotOp, const Fragment &) override {
    llvm_unreachable("a dot's fragments are bound before they are used");
  }

  SmallVector<Fragment> getRuns(const Fragment &results,
                                int64_t length) override {
    int64_t lanes = std::gcd(schedule.vector[kColumn], length);
    Fragment first{results.base, results.offset, Layout::rectangle({1, lanes})};
    if (Value column = results.base[kColumn])
      first.base[kColumn] = b.mul(column, length);
    SmallVector<Fragment> parts;
    for (int64_t column = 0; column < length; column += lanes)
      parts.push_back(first.shifted({0, column}));
    return parts;
  }

  StoreOp store;
  Schedule schedule;
  InstructionInfo info;
  Point registerTile = {1, 1};
  /// While an operand of the dot is read: what one iteration reads of it.
  std::optional<Point> covered;
};

struct Vectorize : impl::VectorizeBase<Vectorize> {
  void runOnOperation() override {
    if (failed(Evaluator::verifyTiles(getOperation())))
      return signalPassFailure();
    for (auto loop : collect<scf::ForOp>(getOperation())) {
      if (llvm::any_of(loop.getResults(), isTile)) {
        loop.emitOpError("carries a tile; run qtile-spill-tiles first");
        return signalPassFailure();
      }
    }
    for (auto store : collect<StoreOp>(getOperation())) {
      Emitter b(store);
      Vectorizer(b, store).run();
      store.erase();
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
