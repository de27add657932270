// Before AVX-512 a CPU has no masked access to elements of 8 or 16 bits, and
// LLVM would branch on each one. This moves the whole 32-bit words under a
// mask, and the few elements that are left in a loop.

#include "Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_EXPANDMASKEDACCESSES
#include "Passes.h.inc"

namespace {

constexpr int64_t kFewestElements = 5, kMostElements = 64;
/// LLVM builds a shorter mask element by element.
constexpr int64_t kShortestBits = 128;

bool gainsFromWords(VectorType type) {
  return (type.getElementType().isInteger(8) ||
          type.getElementType().isInteger(16)) &&
         type.getNumElements() >= kFewestElements &&
         type.getNumElements() <= kMostElements;
}

class MaskedAccess {
public:
  MaskedAccess(Emitter &b, Value address, Value mask, VectorType type)
      : b(b), address(address), element(type.getElementType()),
        length(std::max<int64_t>(llvm::bit_ceil<uint64_t>(getLength(mask)),
                                 kShortestBits / getElementBits(element))) {
    Value bits = b.sext(pad(mask), element);
    wholeWords = b.eq(b.reinterpret(bits, b.getI32Type()), -1);
    Value covered = b.reinterpret(b.sext(wholeWords, b.getI32Type()), element);
    rest = b.extract(b.reinterpret(b.lt(b.bitXor(bits, covered), 0),
                                   b.getIntegerType(length)),
                     0);
  }

  /// Gives zeros where the mask is off, and in any padding.
  Value load() {
    Type words = withElement(wholeWords, b.getI32Type());
    Value loaded = b.make<LLVM::MaskedLoadOp>(words, address, wholeWords,
                                              b.constant(words, 0), 1);
    return forEachOfRest(
        b.reinterpret(loaded, element), [&](Value index, Value values) {
          Value one = b.make<LLVM::LoadOp>(element, getAddress(index), 1);
          return b.select(isAt(index), b.splat(one, length), values);
        });
  }

  void store(Value values) {
    values = pad(values);
    b.make<LLVM::MaskedStoreOp>(b.reinterpret(values, b.getI32Type()), address,
                                wholeWords, 1);
    forEachOfRest(values, [&](Value index, Value all) {
      b.make<LLVM::StoreOp>(b.make<LLVM::ExtractElementOp>(all, index),
                            getAddress(index), 1);
      return all;
    });
  }

private:
  Value pad(Value values) {
    return b.pick(values,
                  llvm::map_to_vector(llvm::seq(length), [&](int64_t i) {
                    return std::min(i, getLength(values));
                  }));
  }

  Value getAddress(Value index) {
    return b.advance(address, b.mul(index, getElementBits(element) / 8));
  }

  Value isAt(Value index) {
    return b.eq(b.constants(element, llvm::to_vector(llvm::seq(length))),
                b.splat(b.zext(index, element), length));
  }

  /// A loop over the elements outside whole words, which carries one value.
  Value forEachOfRest(Value carried, function_ref<Value(Value, Value)> body) {
    SmallVector<Value> initial = {rest, carried};
    auto test = [&](OpBuilder &, Location, ValueRange state) {
      b.make<scf::ConditionOp>(b.bitXor(b.eq(state[0], 0), 1), state);
    };
    auto step = [&](OpBuilder &, Location, ValueRange state) {
      Value left = state[0];
      Value index = b.make<LLVM::CountTrailingZerosOp>(left.getType(), left,
                                                       /*is_zero_poison=*/true);
      Value next = body(b.zext(index, b.getI64Type()), state[1]);
      b.make<scf::YieldOp>(ValueRange{b.bitAnd(left, b.sub(left, 1)), next});
    };
    return b
        .make<scf::WhileOp>(ValueRange(initial).getTypes(), initial, test, step)
        .getResult(1);
  }

  Emitter &b;
  Value address;
  Type element;
  /// The elements, padded to a power of two.
  int64_t length;
  /// A mask of words, and an integer with a bit for each other element to move.
  Value wholeWords, rest;
};

void expand(Emitter &b, LLVM::MaskedLoadOp op) {
  auto type = cast<VectorType>(op.getType());
  if (!gainsFromWords(type) || !matchPattern(op.getPassThru(), m_Zero()))
    return;
  Value loaded = MaskedAccess(b, op.getData(), op.getMask(), type).load();
  replaceOp(op, b.slice(loaded, 0, type.getNumElements()));
}

void expand(Emitter &b, LLVM::MaskedStoreOp op) {
  auto type = cast<VectorType>(op.getValue().getType());
  if (!gainsFromWords(type))
    return;
  MaskedAccess(b, op.getData(), op.getMask(), type).store(op.getValue());
  op.erase();
}

struct ExpandMaskedAccesses
    : impl::ExpandMaskedAccessesBase<ExpandMaskedAccesses> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target->features.contains("+avx512bw"))
      return;
    lowerEach<LLVM::MaskedLoadOp, LLVM::MaskedStoreOp>(
        getOperation(), [](Emitter &b, auto op) { expand(b, op); });
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
