#include "TableMatmul.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// A word of 16 weights is four indices, each of four digits in base 3.
static constexpr int64_t kWord = 16, kDigits = 4, kIndicesPerWord = 4;
static constexpr int64_t kBase = 3, kEntries = 81, kEntryBytes = 2 * kTableRows;
/// Two bits can also hold a 3. Where one does, it is a 2 in the first layer of
/// indices and a 1 in the second.
static constexpr int64_t kLayers = 2;
/// An index is stored as an i16, in bytes from the start of its table.
static constexpr int64_t kIndexBytes = 2;
static constexpr int64_t kLanes = 8;

TableMatmul::TableMatmul(Emitter &b, Evaluator &evaluator, DotOp dot,
                         Position valid)
    : b(b), evaluator(evaluator), dot(dot), valid(valid),
      steps(KOrder::of(dot)), columns(getShape(dot)[kColumn]),
      longest(getShape(dot.getLhs())[kColumn]),
      pass(std::min(2 * kWord, getKGranule(dot))),
      depth(dot.getValidK() ? b.roundUp(dot.getValidK(), pass)
                            : b.index(longest)),
      entryType(VectorType::get(kTableRows, b.getI16Type())) {
  auto allocate = [&](int64_t rows, int64_t bytes) {
    return TileBuffer{b.getI8Type(), {rows, bytes}}.allocate(b);
  };
  activations = allocate(longest, kEntryBytes);
  tables = allocate(pass / kDigits * kEntries, kEntryBytes);
  indices = allocate(kLayers * longest / kWord,
                     columns * kIndicesPerWord * kIndexBytes);
  accumulators = allocate(kLayers * columns, kEntryBytes);
}

void TableMatmul::write(StoreOp store) {
  transposeActivations();
  Value hasThrees =
      b.gt(findIndices(0, [](Value codes) { return codes; }), kBase - 1);
  b.when(hasThrees, [&] {
    findIndices(0, [&](Value codes) { return b.min(codes, kBase - 1); });
    findIndices(1,
                [&](Value codes) { return b.max(b.sub(codes, kBase - 1), 0); });
  });

  Value zero = b.index(0), one = b.index(1);
  b.loop(zero, b.select(hasThrees, kLayers, one), 1, [&](Value layer) {
    b.loop(zero, valid[kColumn], 1, [&](Value column) {
      b.make<LLVM::StoreOp>(b.constant(entryType, 0),
                            locateAccumulators(layer, column));
    });
    b.loop(zero, depth, pass, [&](Value k) {
      buildTables(k);
      lookUp(layer, k);
    });
  });

  b.loop(zero, valid[kColumn], 1, [&](Value column) {
    auto load = [&](Value layer) {
      return b.sext(
          b.make<LLVM::LoadOp>(entryType, locateAccumulators(layer, column)),
          b.getI32Type());
    };
    Value first = load(zero);
    Fragment fragment{
        {nullptr, column}, {0, 0}, Layout::rectangle({kTableRows, 1})};
    evaluator.bind(dot, fragment,
                   b.choose(
                       hasThrees, first.getType(),
                       [&] { return b.add(first, load(one)); },
                       [&] { return first; }));
    evaluator.write(store, fragment, evaluator.get(store.getValue(), fragment));
  });
}

Value TableMatmul::locateIndices(Value layer, Value k, Value column) {
  Value word = b.div(b.add(b.mul(layer, longest), k), kWord);
  return b.advance(indices, b.mul(b.add(b.mul(word, columns), column),
                                  kIndicesPerWord * kIndexBytes));
}

Value TableMatmul::locateAccumulators(Value layer, Value column) {
  return b.advance(accumulators,
                   b.mul(b.add(b.mul(layer, columns), column), kEntryBytes));
}

void TableMatmul::transposeActivations() {
  b.loop(b.index(0), valid[kRow], kLanes, [&](Value row) {
    b.loop(b.index(0), depth, kWord, [&](Value k) {
      Value start =
          b.advance(activations, b.add(b.mul(k, kEntryBytes), b.mul(row, 2)));
      for (int64_t i : llvm::seq(kWord)) {
        Value bytes = evaluator.get(
            dot.getLhs(), {{row, k}, {0, i}, Layout::rectangle({kLanes, 1})});
        b.make<LLVM::StoreOp>(b.sext(bytes, b.getI16Type()),
                              b.advance(start, i * kEntryBytes));
      }
    });
  });
}

/// Returns the largest code.
Value TableMatmul::findIndices(int64_t layer,
                               function_ref<Value(Value)> getDigits) {
  int64_t length = std::clamp(steps.perRead, kWord, pass);
  auto findWords = [&](Value column, Value k, Value largest) {
    for (int64_t first = 0; first < length; first += kWord) {
      // Pairs of indices, since few CPUs can multiply bytes. None carries.
      Value pairs;
      for (int64_t step : llvm::reverse(llvm::seq(kDigits))) {
        Value codes = evaluator.get(dot.getRhs(),
                                    {{column, k},
                                     {0, first + steps.getFirstColumn(step)},
                                     steps.getFragment(kLanes)});
        largest = b.max(largest, codes);
        Value digits = b.reinterpret(getDigits(codes), b.getI16Type());
        pairs = pairs ? b.add(b.mul(pairs, kBase), digits) : digits;
      }
      Value wide = b.zext(b.reinterpret(pairs, b.getI8Type()), b.getI16Type());
      b.make<LLVM::StoreOp>(
          b.mul(wide, kEntryBytes),
          locateIndices(b.index(layer), b.add(k, first), column));
    }
    return largest;
  };
  Value zeros =
      b.constant(VectorType::get(kLanes * kIndicesPerWord, b.getI8Type()), 0);
  Value largest = b.loop(
      b.index(0), valid[kColumn], kLanes, zeros,
      [&](Value column, ValueRange outer) {
        return b.loop(b.index(0), depth, length, outer,
                      [&](Value k, ValueRange inner) -> SmallVector<Value> {
                        return {findWords(column, k, inner.front())};
                      });
      })[0];
  return b.make<vector::ReductionOp>(vector::CombiningKind::MAXSI, largest);
}

void TableMatmul::buildTables(Value k) {
  b.loop(b.index(0), b.index(pass / kDigits), 1, [&](Value table) {
    Value first = b.add(b.mul(b.div(table, kIndicesPerWord), kWord),
                        b.mul(b.rem(table, kIndicesPerWord), steps.stride));
    Value start = b.advance(activations, b.mul(b.add(k, first), kEntryBytes));
    auto terms =
        llvm::map_to_vector(llvm::seq(kDigits), [&](int64_t step) -> Value {
          return b.make<LLVM::LoadOp>(
              entryType,
              b.advance(start, steps.getFirstColumn(step) * kEntryBytes));
        });
    fill(b.advance(tables, b.mul(table, kEntries * kEntryBytes)), terms,
         b.constant(entryType, 0), 0);
  });
}

/// Writes the entries whose leading digits are `entry` and make `sum`.
void TableMatmul::fill(Value table, ArrayRef<Value> terms, Value sum,
                       int64_t entry) {
  if (terms.empty()) {
    b.make<LLVM::StoreOp>(sum, b.advance(table, entry * kEntryBytes));
    return;
  }
  for (int64_t digit : llvm::seq(kBase)) {
    fill(table, terms.drop_back(), sum, entry * kBase + digit);
    sum = b.add(sum, terms.back());
  }
}

void TableMatmul::lookUp(Value layer, Value k) {
  b.loop(b.index(0), valid[kColumn], 1, [&](Value column) {
    Value address = locateAccumulators(layer, column);
    Value sum = b.make<LLVM::LoadOp>(entryType, address);
    for (int64_t table : llvm::seq(pass / kDigits)) {
      Value word = locateIndices(
          layer, b.add(k, table / kIndicesPerWord * kWord), column);
      Value index = b.make<LLVM::LoadOp>(
          b.getI16Type(),
          b.advance(word, table % kIndicesPerWord * kIndexBytes));
      Value entry = b.advance(b.advance(tables, table * kEntries * kEntryBytes),
                              b.zext(index, b.getI64Type()));
      sum = b.add(sum, b.make<LLVM::LoadOp>(entryType, entry));
    }
    b.make<LLVM::StoreOp>(sum, address);
  });
}
