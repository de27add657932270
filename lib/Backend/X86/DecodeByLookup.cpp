// Decodes narrow elements with `vpshufb` to bytes, or with `vpermd` to floats.

#include "Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Backend/Generic/DecodingTable.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::x86 {
#define GEN_PASS_DEF_DECODEBYLOOKUP
#include "Passes.h.inc"

namespace {

using generic::DecodingTable;

constexpr int64_t kEntries = DecodingTable::kEntries,
                  kIndexBits = DecodingTable::kIndexBits;

/// To `element`, which is i8, or i16 if every entry is an unsigned byte.
Value lookUpBytes(Emitter &b, Value codes, ArrayRef<int64_t> entries,
                  Type element) {
  Value indices = b.zext(codes, element);
  if (element.isInteger(16)) {
    if (!llvm::all_of(entries, llvm::isUInt<8>))
      return nullptr;
    // An index with its top bit set gives zero.
    indices = b.reinterpret(b.bitOr(indices, INT16_MIN), b.getI8Type());
  }
  // Each 16 bytes have a table of their own.
  Value table = b.constants(
      b.getI8Type(),
      llvm::map_to_vector(llvm::seq(getLength(indices)),
                          [&](int64_t i) { return entries[i % kEntries]; }));
  return b.reinterpret(callIntrinsic(b,
                                     getLength(indices) == 64
                                         ? "llvm.x86.avx512.pshuf.b.512"
                                         : "llvm.x86.avx2.pshuf.b",
                                     table.getType(), {table, indices}),
                       element);
}

Value lookUpFloats(Emitter &b, Value codes, ArrayRef<int64_t> entries) {
  Type i32 = b.getI32Type();
  Value indices = b.zext(codes, i32);
  int64_t lanes = getLength(codes);
  auto permute = [&](ArrayRef<int64_t> table) {
    return callIntrinsic(b,
                         lanes == kEntries ? "llvm.x86.avx512.permvar.si.512"
                                           : "llvm.x86.avx2.permd",
                         indices.getType(), {b.constants(i32, table), indices});
  };
  if (lanes >= (1 << getElementBits(codes.getType())))
    return b.bitcast(permute(entries.take_front(lanes)), b.getF32Type());

  constexpr int64_t kShift = 32 - kIndexBits;
  bool isSymmetric = llvm::all_of(llvm::seq(lanes), [&](int64_t i) {
    return (entries[i] ^ entries[i + lanes]) == INT32_MIN;
  });
  if (!isSymmetric) {
    Value low = permute(entries.take_front(lanes));
    Value high = permute(entries.drop_front(lanes));
    return b.bitcast(b.select(b.lt(b.shl(indices, kShift), 0), high, low),
                     b.getF32Type());
  }

  // Eight lanes hold the magnitudes. The code, moved to the top, gives the
  // sign, and its other bits are in the table already and so cancel.
  auto magnitudes = llvm::map_to_vector(
      llvm::seq(lanes), [&](int64_t i) { return entries[i] ^ (i << kShift); });
  Value magnitude = permute(magnitudes);
  return b.bitcast(b.bitXor(magnitude, b.shl(indices, kShift)), b.getF32Type());
}

/// `vpunpckl` and `vpunpckh` on elements of `bits` bits.
std::array<Value, 2> interleave(Emitter &b, Value first, Value second,
                                unsigned bits) {
  first = b.reinterpret(first, b.getIntegerType(bits));
  second = b.reinterpret(second, b.getIntegerType(bits));
  int64_t length = getLength(first), chunk = 128 / bits;
  auto unpack = [&](int64_t start) -> Value {
    return b.make<vector::ShuffleOp>(
        first, second, llvm::map_to_vector(llvm::seq(length), [&](int64_t i) {
          return i % 2 * length + i - i % chunk + start + i % chunk / 2;
        }));
  };
  return {unpack(0), unpack(chunk / 2)};
}

/// Which of each lane's four columns `user` picks, if it does just that.
std::optional<int64_t> findColumn(Operation *user) {
  auto pick = dyn_cast<vector::ShuffleOp>(user);
  if (!pick || pick.getMask().size() != 8)
    return std::nullopt;
  int64_t column = pick.getMask().front();
  for (auto [lane, source] : llvm::enumerate(pick.getMask()))
    if (source != static_cast<int64_t>(lane) * 4 + column || column >= 4)
      return std::nullopt;
  return column;
}

/// For four columns in each of 8 lanes, which their users take apart. Each byte
/// of the floats has a `vpshufb`, which costs far less than `vpermd` does.
void lookUpColumns(Emitter &b, const DecodingTable &table) {
  // Interleaving will transpose these back.
  Value codes = b.pick(b.zext(table.codes, b.getI8Type()),
                       llvm::map_to_vector(llvm::seq(32), [](int64_t i) {
                         return i - i % 16 + i % 4 * 4 + i % 16 / 4;
                       }));
  auto planes = llvm::map_to_vector(llvm::seq(4), [&](int64_t byte) {
    auto entries = llvm::map_to_vector(table.entries, [&](int64_t entry) {
      return llvm::SignExtend64<8>(entry >> 8 * byte);
    });
    return llvm::count(entries, 0) == kEntries
               ? b.constant(codes.getType(), 0)
               : lookUpBytes(b, codes, entries, b.getI8Type());
  });
  SmallVector<Value> columns;
  for (auto [low, high] : llvm::zip(interleave(b, planes[0], planes[1], 8),
                                    interleave(b, planes[2], planes[3], 8)))
    for (Value words : interleave(b, low, high, 16))
      columns.push_back(b.reinterpret(words, b.getF32Type()));
  for (Operation *user : llvm::to_vector(table.value.getUsers()))
    user->getResult(0).replaceAllUsesWith(
        columns[findColumn(user).value_or(0)]);
}

Value lookUp(Emitter &b, const DecodingTable &table, const Target &target) {
  Type element = getElementTypeOrSelf(table.value);
  int64_t bytes = getLength(table.value) * getElementBits(element) / 8;
  if (element.isF32() && getLength(table.value) == 32 &&
      target.vectorBytes >= 32 &&
      llvm::all_of(table.value.getUsers(), findColumn)) {
    lookUpColumns(b, table);
    return nullptr;
  }
  // An inner product decodes two vectors at a time.
  if (element.isF32() && bytes == 2 * target.vectorBytes && bytes == 64 &&
      !table.value.getDefiningOp<arith::SIToFPOp>()) {
    int64_t half = getLength(table.codes) / 2;
    Value wide = b.zext(table.codes, b.getI32Type());
    return b.concat(llvm::map_to_vector(llvm::seq(2), [&](int64_t i) {
      Value codes = b.zext(b.slice(wide, i * half, half),
                           getElementTypeOrSelf(table.codes));
      return lookUpFloats(b, codes, table.entries);
    }));
  }
  if (!llvm::is_contained({32, 64}, bytes) || bytes > target.vectorBytes)
    return nullptr;
  if (element.isF32()) {
    // Converting an integer costs less than looking it up in two tables.
    bool fits =
        getLength(table.codes) >= 1 << getElementBits(table.codes.getType());
    return fits || !table.value.getDefiningOp<arith::SIToFPOp>()
               ? lookUpFloats(b, table.codes, table.entries)
               : nullptr;
  }
  bool isNarrow = element.isInteger(8) || element.isInteger(16);
  return isNarrow && !table.isMask()
             ? lookUpBytes(b, table.codes, table.entries, element)
             : nullptr;
}

struct DecodeByLookup : impl::DecodeByLookupBase<DecodeByLookup> {

  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    generic::decodeByLookup(getOperation(),
                            [&](Emitter &b, const DecodingTable &table) {
                              return lookUp(b, table, *target);
                            });
  }
};

} // namespace
} // namespace mlir::qgemm::tile::x86
