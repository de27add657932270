// An element of up to 4 bits has at most 16 values. Whatever arithmetic decodes
// it is done here, on all of them, and the kernel looks the result up with one
// shuffle.

#include "Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::x86 {
#define GEN_PASS_DEF_DECODEBYLOOKUP
#include "Passes.h.inc"

namespace {

constexpr int64_t kEntries = 16, kIndexBits = 4;

/// A value that depends only on codes, and its bits for each of those.
struct Table {
  Value value;
  SmallVector<int64_t> entries;
};

/// Applies `op` to a table of its first operand, if the others are constants.
DenseElementsAttr applyToTable(Emitter &b, Operation *op,
                               DenseElementsAttr table) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1)
    return {};
  ShapedType type = table.getType();
  SmallVector<Attribute> operands = {table};
  for (Value operand : op->getOperands().drop_front()) {
    SplatElementsAttr splat;
    if (!matchPattern(operand, m_Constant(&splat)))
      return {};
    operands.push_back(splat.resizeSplat(type.clone(splat.getElementType())));
  }
  Operation *copy = b.clone(*op);
  copy->getResult(0).setType(
      type.clone(getElementTypeOrSelf(op->getResult(0))));
  SmallVector<OpFoldResult> results;
  bool isFolded = succeeded(copy->fold(operands, results)) && !results.empty();
  copy->erase();
  return isFolded ? dyn_cast_if_present<DenseElementsAttr>(
                        dyn_cast<Attribute>(results.front()))
                  : nullptr;
}

/// Follows `codes` for as long as the result depends on nothing else.
Table tabulate(Emitter &b, Value codes) {
  Type element = getElementTypeOrSelf(codes);
  unsigned bits = getElementBits(element);
  auto all = llvm::map_to_vector(llvm::seq(kEntries), [&](int64_t code) {
    return APInt(bits, code % (1 << bits));
  });
  DenseElementsAttr table =
      DenseElementsAttr::get(VectorType::get(kEntries, b.getIntegerType(bits)),
                             all)
          .bitcast(element);
  Value value = codes;
  while (value.hasOneUse() && value.use_begin()->getOperandNumber() == 0) {
    Operation *user = *value.user_begin();
    DenseElementsAttr next = applyToTable(b, user, table);
    if (!next)
      break;
    table = next;
    value = user->getResult(0);
  }
  table = table.bitcast(b.getIntegerType(getElementBits(value.getType())));
  return {value, llvm::map_to_vector(table.getValues<APInt>(),
                                     std::mem_fn(&APInt::getSExtValue))};
}

/// To `element`, which is i8, or i16 if every entry is an unsigned byte.
Value lookUpBytes(Emitter &b, Value codes, ArrayRef<int64_t> entries,
                  Type element) {
  // A mask is cheaper, where it is all that decoding takes.
  int64_t count = int64_t{1} << getElementBits(codes.getType());
  if (llvm::all_of(llvm::seq(count),
                   [&](int64_t i) { return entries[i] == i * entries[1]; }))
    return nullptr;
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

void replaceByTable(ReadOp read, const Target &target) {
  unsigned bits = getElementBits(read.getType());
  if (bits > kIndexBits || bits == 1)
    return;
  Emitter b(read);
  b.setInsertionPointAfter(read);
  auto [value, entries] = tabulate(b, read);
  Type element = getElementTypeOrSelf(value);
  int64_t bytes = getLength(value) * getElementBits(element) / 8;
  if (!llvm::is_contained({32, 64}, bytes) || bytes > target.vectorBytes ||
      !(element.isInteger(8) || element.isInteger(16) || element.isF32()))
    return;
  Value codes = b.bitcast(read, b.getIntegerType(bits));
  if (Value found = element.isF32() ? lookUpFloats(b, codes, entries)
                                    : lookUpBytes(b, codes, entries, element))
    value.replaceAllUsesWith(found);
}

struct DecodeByLookup : impl::DecodeByLookupBase<DecodeByLookup> {

  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (auto read : collect<ReadOp>(getOperation()))
      replaceByTable(read, *target);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::x86
