#include "qgemm/Support/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;

using Result = std::optional<uint64_t>;
using Operands = ArrayRef<uint64_t>;
static constexpr auto kNearest = APFloat::rmNearestTiesToEven;

unsigned qgemm::getScalarBits(Type type) {
  type = getElementTypeOrSelf(type);
  unsigned bits = type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 0;
  return type.isIndex() ? 64 : bits <= 64 ? bits : 0;
}

/// `apply` takes the two operands, and gives an APInt or nothing.
template <typename Apply>
static ScalarFunction onIntegers(unsigned bits, Apply apply) {
  return [=](Operands x) -> Result {
    std::optional<APInt> result = apply(APInt(bits, x[0]), APInt(bits, x[1]));
    return result ? Result(result->getZExtValue()) : std::nullopt;
  };
}

static ScalarFunction getIntegerFunction(Operation *op, unsigned bits,
                                         unsigned resultBits) {
  using namespace arith;
  using Int = const APInt &;
  uint64_t mask = llvm::maskTrailingOnes<uint64_t>(resultBits);
  auto total = [=](auto apply) {
    return [=](Operation *) -> ScalarFunction {
      return [=](Operands x) { return apply(x[0], x[1]) & mask; };
    };
  };
  auto partial = [=](auto isDefined, auto apply) {
    return [=](Operation *) {
      return onIntegers(bits, [=](Int a, Int b) {
        return isDefined(a, b) ? std::optional(apply(a, b)) : std::nullopt;
      });
    };
  };
  auto always = [](Int, Int) { return true; };
  auto shifts = [=](Int, Int b) { return b.ult(bits); };
  auto divides = [](Int, Int b) { return !b.isZero(); };
  auto dividesSigned = [](Int a, Int b) {
    return !b.isZero() && !(a.isMinSignedValue() && b.isAllOnes());
  };
  return llvm::TypeSwitch<Operation *, ScalarFunction>(op)
      .Case<AddIOp>(total(std::plus()))
      .Case<SubIOp>(total(std::minus()))
      .Case<MulIOp>(total(std::multiplies()))
      .Case<AndIOp>(total(std::bit_and()))
      .Case<OrIOp>(total(std::bit_or()))
      .Case<XOrIOp>(total(std::bit_xor()))
      .Case<MaxUIOp>(partial(always, llvm::APIntOps::umax))
      .Case<ShLIOp>(partial(shifts, [](Int a, Int b) { return a.shl(b); }))
      .Case<ShRUIOp>(partial(shifts, [](Int a, Int b) { return a.lshr(b); }))
      .Case<ShRSIOp>(partial(shifts, [](Int a, Int b) { return a.ashr(b); }))
      .Case<DivUIOp>(partial(divides, [](Int a, Int b) { return a.udiv(b); }))
      .Case<RemUIOp>(partial(divides, [](Int a, Int b) { return a.urem(b); }))
      .Case<DivSIOp>(
          partial(dividesSigned, [](Int a, Int b) { return a.sdiv(b); }))
      .Case<RemSIOp>(
          partial(dividesSigned, [](Int a, Int b) { return a.srem(b); }))
      .Case([&](CmpIOp compare) {
        return onIntegers(bits, [kind = compare.getPredicate()](Int a, Int b) {
          return APInt(1, applyCmpPredicate(kind, a, b));
        });
      })
      .Case<ExtUIOp, TruncIOp, IndexCastUIOp, BitcastOp>([&](Operation *) {
        return ScalarFunction([=](Operands x) { return x[0] & mask; });
      })
      .Case<ExtSIOp, IndexCastOp>([&](Operation *) {
        return ScalarFunction(
            [=](Operands x) { return llvm::SignExtend64(x[0], bits) & mask; });
      })
      .Case([](SelectOp) {
        return ScalarFunction([](Operands x) { return x[0] ? x[1] : x[2]; });
      })
      .Default([](Operation *) { return ScalarFunction(); });
}

static ScalarFunction getFloatFunction(Operation *op, unsigned bits,
                                       FloatType type) {
  using namespace arith;
  const llvm::fltSemantics *to = &type.getFloatSemantics();
  auto input = dyn_cast<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
  const llvm::fltSemantics *from = input ? &input.getFloatSemantics() : nullptr;
  auto giving = [](auto apply) -> ScalarFunction {
    return [=](Operands x) { return apply(x).bitcastToAPInt().getZExtValue(); };
  };
  auto read = [=](uint64_t code) { return APFloat(*from, APInt(bits, code)); };
  auto binary = [=](auto apply) {
    return [=](Operation *) {
      return giving([=](Operands x) { return apply(read(x[0]), read(x[1])); });
    };
  };
  // Narrower types cannot hold every result.
  if (type.getWidth() < 16 || op->hasAttr("roundingmode"))
    return nullptr;
  return llvm::TypeSwitch<Operation *, ScalarFunction>(op)
      .Case<AddFOp>(binary(std::plus()))
      .Case<SubFOp>(binary(std::minus()))
      .Case<MulFOp>(binary(std::multiplies()))
      .Case<DivFOp>(binary(std::divides()))
      .Case<ExtFOp, TruncFOp>([&](Operation *) {
        return giving([=](Operands x) {
          APFloat value = read(x[0]);
          bool isInexact = false;
          value.convert(*to, kNearest, &isInexact);
          return value;
        });
      })
      .Case<SIToFPOp, UIToFPOp>([&](Operation *) {
        return giving([=, isSigned = isa<SIToFPOp>(op)](Operands x) {
          APFloat value(*to);
          value.convertFromAPInt(APInt(bits, x[0]), isSigned, kNearest);
          return value;
        });
      })
      .Default([](Operation *) { return ScalarFunction(); });
}

ScalarFunction qgemm::getScalarFunction(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0)
    return nullptr;
  Type result = getElementTypeOrSelf(op->getResult(0));
  unsigned bits = getScalarBits(op->getOperand(0).getType());
  if (bits == 0 || getScalarBits(result) == 0)
    return nullptr;
  if (ScalarFunction function =
          getIntegerFunction(op, bits, getScalarBits(result)))
    return function;
  auto real = dyn_cast<FloatType>(result);
  return real ? getFloatFunction(op, bits, real) : nullptr;
}

std::optional<ConstantData> ConstantData::read(Attribute attribute) {
  auto typed = dyn_cast_if_present<TypedAttr>(attribute);
  ConstantData data;
  data.bits = typed ? getScalarBits(typed.getType()) : 0;
  if (data.bits == 0)
    return std::nullopt;
  if (auto splat = dyn_cast<SplatElementsAttr>(attribute))
    attribute = splat.getSplatValue<Attribute>();
  if (auto integer = dyn_cast<IntegerAttr>(attribute))
    data.splat = integer.getValue().getZExtValue();
  if (auto real = dyn_cast<FloatAttr>(attribute))
    data.splat = real.getValue().bitcastToAPInt().getZExtValue();
  if (data.splat)
    return data;

  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attribute))
    data.bytes = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(attribute))
    data.bytes = resource.getData();
  else
    return std::nullopt;
  // That rules out packed booleans, and a resource that is missing or short.
  int64_t count = cast<ShapedType>(typed.getType()).getNumElements();
  if (std::ssize(data.bytes) != count * getScalarBytes(data.bits))
    return std::nullopt;
  return data;
}

uint64_t ConstantData::operator[](int64_t index) const {
  if (splat)
    return *splat;
  uint64_t code = 0;
  unsigned width = getScalarBytes(bits);
  std::memcpy(&code, bytes.data() + index * width, width);
  return code & llvm::maskTrailingOnes<uint64_t>(bits);
}

std::vector<char> ConstantData::getBytes(int64_t count) const {
  unsigned width = getScalarBytes(bits);
  std::vector<char> copy(bytes.begin(), bytes.end());
  copy.resize(count * width);
  if (splat)
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(&copy[i * width], &*splat, width);
  if (bits < 8)
    for (char &byte : copy)
      byte = static_cast<char>(byte & ((1 << bits) - 1));
  return copy;
}

DenseElementsAttr qgemm::makeConstant(ShapedType type, ArrayRef<char> bytes) {
  if (!type.getElementType().isInteger(1))
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  return DenseElementsAttr::get(type,
                                ArrayRef(llvm::to_vector_of<bool>(bytes)));
}
