// The ops that mix the columns of a row, or that move rows by their indices. An
// index out of range is taken for -1.

#include "Decompose.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::decomposition;

static Value extract(Emitter &b, Value tensor, ValueRange position) {
  return b.make<tensor::ExtractOp>(tensor, position);
}

Value decomposition::decompose(Emitter &b, HadamardOp op) {
  Value values = op.getInput();
  Indices sizes = getSizes(b, values);
  uint64_t length = op.getLength();
  for (uint64_t distance = 1; distance < length; distance *= 2) {
    auto butterfly = [&](Indices at, ValueRange own) {
      Value other =
          extract(b, values, {at[kRow], b.bitXor(at[kColumn], distance)});
      Value result = b.select(b.eq(b.bitAnd(at[kColumn], distance), 0),
                              b.add(own[0], other), b.sub(other, own[0]));
      return 2 * distance < length
                 ? result
                 : b.mul(result, 1 / std::sqrt(static_cast<double>(length)));
    };
    values = generate(b, op.getType(), sizes, values, butterfly);
  }
  return values;
}

/// Whether the key in column `first` of a row comes before that in `second`.
static Value precedes(Emitter &b, Value keys, Value row, Value first,
                      Value second) {
  Value one = extract(b, keys, {row, first}),
        other = extract(b, keys, {row, second});
  Value isLeft = b.lt(first, second);
  return b.select(b.isNaN(other), b.bitAnd(b.isNaN(one), isLeft),
                  b.bitOr(b.bitOr(b.isNaN(one), b.gt(one, other)),
                          b.bitAnd(b.eq(one, other), isLeft)));
}

Value decomposition::decompose(Emitter &b, TopKOp op) {
  Value keys = op.getKeys();
  Indices sizes = getSizes(b, keys);
  auto forColumns = [&](function_ref<Value(Value, Value)> step) {
    return b.loop(b.index(0), sizes[kColumn], 1, b.index(0),
                  [&](Value column, ValueRange carried) -> SmallVector<Value> {
                    return {step(column, carried[0])};
                  })[0];
  };
  auto countEarlier = [&](Indices at, ValueRange) {
    return forColumns([&](Value other, Value count) {
      return b.add(count,
                   b.zext(precedes(b, keys, at[kRow], other, at[kColumn]),
                          b.getIndexType()));
    });
  };
  Value ranks = generate(b, op.getKeys().getType().clone(b.getIndexType()),
                         sizes, {}, countEarlier);
  return generate(b, op.getType(), sizes, {}, [&](Indices at, ValueRange) {
    Value found = forColumns([&](Value column, Value earlier) {
      return b.select(b.eq(extract(b, ranks, {at[kRow], column}), at[kColumn]),
                      column, earlier);
    });
    return op.getValues() ? extract(b, op.getValues(), {at[kRow], found})
                          : b.zext(found, b.getI32Type());
  });
}

/// What `use` makes of an element in the row that `index` numbers, or else
/// `otherwise`.
static Value readRow(Emitter &b, Value source, Value index, Value column,
                     Value otherwise, function_ref<Value(Value)> use) {
  Value row = b.sext(index, b.getIndexType());
  Value exists = b.bitAnd(b.gt(row, -1), b.lt(row, getSizes(b, source)[kRow]));
  return b.choose(
      exists, otherwise.getType(),
      [&] { return use(extract(b, source, {row, column})); },
      [&] { return otherwise; });
}

static Indices getGatheredSizes(Emitter &b, Value source, Value indices) {
  return {b.createOrFold<tensor::DimOp>(indices, 0),
          getSizes(b, source)[kColumn]};
}

Value decomposition::decompose(Emitter &b, GatherOp op) {
  Value source = op.getSource(), indices = op.getIndices();
  Type element = op.getType().getElementType();
  auto read = [&](Indices at, ValueRange) {
    SmallVector<Value> position = {at[kRow], b.index(0)};
    position.resize(cast<ShapedType>(indices.getType()).getRank());
    Value zero = b.bitcast(
        b.constant(b.getIntegerType(getElementBits(element)), 0), element);
    return readRow(b, source, extract(b, indices, position), at[kColumn], zero,
                   std::identity());
  };
  return generate(b, op.getType(), getGatheredSizes(b, source, indices), {},
                  read);
}

Value decomposition::decompose(Emitter &b, GatherSumOp op) {
  Value source = op.getSource(), indices = op.getIndices();
  auto addUp = [&](Indices at, ValueRange) {
    auto step = [&](Value j, ValueRange sum) -> SmallVector<Value> {
      Numerics numerics(b);
      Value weight = numerics.toF32(extract(b, op.getWeights(), {at[kRow], j}));
      return {readRow(b, source, extract(b, indices, {at[kRow], j}),
                      at[kColumn], sum[0], [&](Value element) {
                        return b.add(sum[0],
                                     b.mul(weight, numerics.toF32(element)));
                      })};
    };
    return b.loop(b.index(0), getSizes(b, indices)[kColumn], 1,
                  b.constant(b.getF32Type(), 0), step)[0];
  };
  return generate(b, op.getType(), getGatheredSizes(b, source, indices), {},
                  addUp);
}

/// Visits the entries once for each group, in order.
SmallVector<Value> decomposition::decompose(Emitter &b, RouteOp op) {
  Indices sizes = getSizes(b, op.getIds());
  Value entries = b.mul(sizes[kRow], sizes[kColumn]), none = b.i32(-1);
  auto fill = [&](Value empty) {
    return b.make<linalg::FillOp>(none, empty).getResult(0);
  };
  auto makeVector = [&](RankedTensorType type) {
    return fill(b.make<tensor::EmptyOp>(
        type, type.hasStaticShape() ? ValueRange() : ValueRange(entries)));
  };
  auto insertIf = [&](Value holds, Value number, Value tensor, ValueRange at) {
    return b.choose(
        holds, tensor.getType(),
        [&] { return b.make<tensor::InsertOp>(number, tensor, at); },
        [&] { return tensor; });
  };
  Type i32 = b.getI32Type();
  auto placeGroup = [&](Value group, ValueRange state) {
    // The state is the next position, `rows`, `places`, and last `ends`.
    auto placeEntry = [&](Value entry, ValueRange now) -> SmallVector<Value> {
      Indices at = {b.div(entry, sizes[kColumn]), b.rem(entry, sizes[kColumn])};
      Value isOurs = b.eq(extract(b, op.getIds(), at), b.zext(group, i32));
      return {b.add(now[0], b.zext(isOurs, b.getIndexType())),
              insertIf(isOurs, b.zext(at[kRow], i32), now[1], now[0]),
              insertIf(isOurs, b.zext(now[0], i32), now[2], at)};
    };
    SmallVector<Value> next =
        b.loop(b.index(0), entries, 1, state.drop_back(), placeEntry);
    next.push_back(
        b.make<tensor::InsertOp>(b.zext(next[0], i32), state.back(), group));
    return next;
  };
  SmallVector<Value> state = {
      b.index(0), makeVector(op.getRows().getType()),
      fill(makeEmpty(b, op.getPlaces().getType(), sizes)),
      makeVector(op.getEnds().getType())};
  state = b.loop(b.index(0), b.index(op.getEnds().getType().getDimSize(0)), 1,
                 state, placeGroup);
  return {state[3], state[1], state[2]};
}
