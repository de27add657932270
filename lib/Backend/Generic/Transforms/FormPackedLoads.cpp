// Each lane of an instruction takes a few narrow weights from one row.
// Gathering those is slow, so this replaces such a `qtile.read` by a read of
// the whole 32-bit word around them, and a shift. In a panel the lanes' words
// are contiguous. Row-major words are read several to a row, and transposed.

#include "../Schedule/Packing.h"
#include "KOrder.h"
#include "Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/IndexAnalysis.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_FORMPACKEDLOADS
#include "Passes.h.inc"

namespace {

constexpr int64_t kWordBytes = kWordBits / 8;

/// The bytes of a view whose rows are whole words.
ViewOp viewBytes(Emitter &b, ViewOp view) {
  Layout layout = Layout::rowMajor();
  Value bytes =
      getStorageSizes(b, Layout{layout.digits, view.getLayout().packing},
                      getPaddedSizes(b, view), view.getBits())[kColumn];
  if (int64_t rows = getPanelRows(view.getLayout()))
    layout = getPanelLayout(rows, kWordBytes, 8);
  return b.make<ViewOp>(b.getI8Type(), view.getData(), view.getStride(),
                        Position{view.getRows(), bytes}, layout);
}

/// Makes a word of each of the first `count` triples in every `run` bytes.
Value padTriples(Emitter &b, Value bytes, int64_t count, int64_t run) {
  auto find = [&](int64_t i) {
    int64_t word = i / kWordBytes;
    return word / count * run + word % count * 3 +
           std::min<int64_t>(i % kWordBytes, 2);
  };
  int64_t length = getLength(bytes) / run * count * kWordBytes;
  return b.pick(bytes, llvm::map_to_vector(llvm::seq(length), find));
}

/// Gives each of the four codes in such a word a byte.
Value spreadSixBits(Emitter &b, Value words) {
  Value spread = b.bitAnd(words, 63);
  for (int64_t i : {1, 2, 3})
    spread = b.bitOr(spread, b.bitAnd(b.shl(words, 2 * i), 63 << 8 * i));
  return spread;
}

/// Each round puts the even words of two vectors in one, and the odd words in
/// another, chunk by chunk. Enough rounds transpose every chunk.
SmallVector<Value> transposeChunks(Emitter &b, SmallVector<Value> vectors) {
  int64_t count = std::ssize(vectors), lanes = getLength(vectors.front());
  for (int64_t done = 1; done < count; done *= 2) {
    SmallVector<Value> next;
    for (int64_t parity : {0, 1}) {
      auto picks = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
        int64_t source = lane % count * 2 + parity;
        return source / count * lanes + lane - lane % count + source % count;
      });
      for (int64_t i = 0; i < count; i += 2)
        next.push_back(
            b.make<vector::ShuffleOp>(vectors[i], vectors[i + 1], picks));
    }
    vectors = std::move(next);
  }
  return vectors;
}

/// For each of `rows`, `count` words from the column of `place` on.
SmallVector<Value> readWords(Emitter &b, ViewPosition place, Digit rows,
                             int64_t perWord, int64_t count) {
  int64_t stored =
      place.view.getLayout().packing.countBytes(perWord, place.view.getBits());
  auto [base, constant] = splitOffConstant(b, place.position[kColumn]);
  place.view = viewBytes(b, place.view);
  place.position[kColumn] =
      b.add(b.mul(b.div(base, perWord), stored), constant / perWord * stored);
  // A row may end within a word, unless it is padded.
  std::optional<int64_t> size = getConstantIntValue(place.view.getColumns());
  place.inBounds[kColumn] &= size && *size % (count * stored) == 0;

  // LLVM takes a vector of an odd length apart where a check's branches meet.
  int64_t run = count * (place.inBounds[kColumn] ? stored : kWordBytes);
  Layout bytes{
      {{kRow, rows.step * count, rows.radix / count}, {kColumn, 1, run}}};
  if (count > 1)
    bytes.digits.insert(bytes.digits.begin(), {kRow, rows.step, count});
  Value all = b.make<ReadOp>(place, bytes);
  all =
      b.reinterpret(stored < kWordBytes ? padTriples(b, all, count, run) : all,
                    b.getI32Type());
  SmallVector<Value> words =
      transposeChunks(b, llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
                        return b.slice(all, i * rows.radix, rows.radix);
                      }));
  if (stored < kWordBytes)
    for (Value &word : words)
      word = spreadSixBits(b, word);
  return words;
}

/// The words that a block has read, by their view, first row, rows, and the
/// base and constant of their column.
using Known = DenseMap<
    std::tuple<Block *, Value, Value, int64_t, int64_t, Value, int64_t>,
    SmallVector<Value>>;

/// For each of `rows`, its word number `word` from the column `base`.
Value getWords(Emitter &b, ViewPosition place, Digit rows, Value base,
               int64_t perWord, int64_t word, Known &known) {
  int64_t count = 1;
  if (!getPanelRows(place.view.getLayout()))
    count = std::max<int64_t>(
        1, Residue::of(base, kWordsPerChunk * perWord).multipleOf / perWord);
  int64_t first = (word - word % count) * perWord;
  Value varying = getConstantIntValue(base) == 0 ? Value() : base;
  SmallVector<Value> &words =
      known[{b.getBlock(), place.view, place.position[kRow], rows.step,
             rows.radix, varying, first}];
  if (words.empty()) {
    place.position[kColumn] = b.add(base, first);
    words = readWords(b, place, rows, perWord, count);
  }
  return words[word % count];
}

/// The place in each part of a word at which `columns` lie, if it is the same.
std::optional<int64_t> findField(const Layout &word, const Layout &columns,
                                 int64_t first) {
  int64_t fields = word.size() / columns.size();
  for (int64_t field : llvm::seq(fields))
    if (llvm::all_of(llvm::seq(columns.size()), [&](int64_t i) {
          return word.at(i * fields + field)[kColumn] ==
                 first + columns.at(i)[kColumn];
        }))
      return field;
  return std::nullopt;
}

/// High bits are read in the order of the wider codes below them, so a step's
/// four columns lie closer than a byte apart. This moves each to a byte's
/// start. Steps that interleave share all but the last shift.
Value spreadColumns(Emitter &b, Value words, int64_t first, int64_t apart) {
  auto repeat = [](int64_t bits, int64_t every) {
    return llvm::maxUIntN(bits) * (UINT32_MAX / llvm::maxUIntN(every));
  };
  Value spread =
      b.bitAnd(b.shr(words, first - first % apart), llvm::maxUIntN(4 * apart));
  for (int64_t fields : {2, 1})
    spread = b.bitAnd(b.bitOr(spread, b.shl(spread, fields * (8 - apart))),
                      repeat(fields * apart, fields * 8));
  return b.reinterpret(b.shr(spread, first % apart), b.getI8Type());
}

/// The bits between `columns` in a row-major word, if spreadColumns() can take
/// them from the column `first` of that word on, or else 0.
int64_t findSpread(ViewOp view, const Layout &columns, int64_t first) {
  int64_t bits = view.getBits();
  if (view.getLayout() != Layout::rowMajor() || columns.digits.size() != 1 ||
      columns.size() != kWordBytes || !llvm::isPowerOf2_64(bits))
    return 0;
  int64_t apart = columns.digits.front().step * bits;
  return apart < 8 && first * bits % (kWordBytes * apart) < apart ? apart : 0;
}

Value zeroPastEnd(Emitter &b, Value codes, ReadOp read) {
  Type i32 = b.getI32Type();
  Value room = b.sub(read.getPosition().view.getColumns(), read.getColumn());
  auto columns =
      llvm::map_to_vector(read.getFragment().getLayout().getPoints(),
                          [](Point point) { return point[kColumn]; });
  Value offsets = b.constants(i32, columns);
  return b.select(b.lt(offsets, b.splat(b.sext(room, i32), getLength(codes))),
                  codes, 0);
}

/// For a read of `span` columns from a panel that starts within a word, at a
/// place that is known only at run time: the words, shifted as if it started on
/// one. `constant` keeps what that has not taken. Null if no one shift will do.
Value readShiftedWords(Emitter &b, ViewPosition place, Digit rows,
                       const Layout &word, int64_t span, Value base,
                       int64_t &constant) {
  int64_t multiple = Residue::of(base, word.size()).multipleOf;
  if (!getPanelRows(place.view.getLayout()) ||
      constant % multiple + span > multiple)
    return nullptr;
  Value start = b.add(base, constant - constant % multiple);
  constant %= multiple;
  Value position = b.index(0);
  for (const Digit &digit : word.digits)
    position = b.add(b.mul(position, digit.radix),
                     b.rem(b.div(start, digit.step), digit.radix));
  Value bits = b.zext(b.mul(position, place.view.getBits()), b.getI32Type());
  place.position[kColumn] = b.mul(b.div(start, word.size()), word.size());
  return b.shr(readWords(b, place, rows, word.size(), 1).front(),
               b.splat(bits, rows.radix));
}

void rewrite(ReadOp read, Known &known) {
  ViewPosition place = read.getPosition();
  unsigned bits = place.view.getBits();
  Layout fragment = read.getFragment().getLayout();
  Layout columns = fragment.without(kRow);
  std::optional<Layout> word = getWordOrder(place.view.getLayout(), bits);
  if (!word || place.view.getScratch() ||
      fragment.digits.size() != columns.digits.size() + 1 ||
      !llvm::is_contained({1, 2, 4}, columns.size()))
    return;
  Digit rows = fragment.digits.front();
  Emitter b(read);
  auto [base, constant] = splitOffConstant(b, read.getColumn());
  if (rows.axis != kRow || rows.radix % kWordsPerChunk != 0)
    return;
  Value words;
  if (!isMultipleOf(base, word->size())) {
    words = readShiftedWords(b, place, rows, *word, columns.getSpan()[kColumn],
                             base, constant);
    if (!words)
      return;
  }
  std::optional<int64_t> field =
      findField(*word, columns, constant % word->size());
  int64_t apart = findSpread(place.view, columns, constant % word->size());
  if (!field && !apart)
    return;

  if (!words)
    words = getWords(b, place, rows, base, word->size(),
                     constant / word->size(), known);
  Type part = b.getIntegerType(kWordBits / columns.size());
  Value codes =
      field
          ? b.shr(b.reinterpret(words, part), *field * kWordBits / word->size())
          : spreadColumns(b, words, constant % word->size() * bits, apart);
  if (!place.inBounds[kColumn])
    codes = zeroPastEnd(b, codes, read);
  replaceOp(read, b.bitcast(b.zext(codes, b.getIntegerType(bits)),
                            place.view.getElementType()));
}

struct FormPackedLoads : impl::FormPackedLoadsBase<FormPackedLoads> {
  void runOnOperation() override {
    Known known;
    for (auto read : collect<ReadOp>(getOperation()))
      if (getSchedule(read).isMatmul())
        rewrite(read, known);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
