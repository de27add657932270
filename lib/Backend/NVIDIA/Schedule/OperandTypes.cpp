#include "OperandTypes.h"

#include "../IR/Dialect.h"
#include "qgemm/Numerics/Numerics.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

namespace {
/// What a set of numbers demands of a float type.
struct Span {
  static Span of(Type type) {
    const llvm::fltSemantics &semantics =
        cast<FloatType>(type).getFloatSemantics();
    return {APFloat::semanticsPrecision(semantics),
            APFloat::getSmallest(semantics).convertToDouble(),
            APFloat::getLargest(semantics).convertToDouble()};
  }
  static Span ofIntegers(double largest) {
    return {std::max(1U, llvm::Log2_64_Ceil(static_cast<uint64_t>(largest))), 1,
            largest};
  }
  Span times(const Span &other) const {
    // A power of two adds no digit.
    bool shifts = digits == 1 || other.digits == 1;
    return {digits + other.digits - (shifts ? 1 : 0), smallest * other.smallest,
            largest * other.largest};
  }

  int64_t digits;
  double smallest, largest;
};
} // namespace

static std::pair<int64_t, int64_t> getRangeLessZero(const Operand &side) {
  auto [low, high] = getCodeRange(side);
  std::pair zeros(side.constantZero, side.constantZero);
  if (side.zeros)
    zeros = getIntegerRange(getElementTypeOrSelf(side.zeros->values),
                            side.encoding);
  return {low - zeros.second, high - zeros.first};
}

double nvidia::getLargestCode(const Operand &side) {
  if (!side.getElementType().isInteger())
    return Span::of(side.getElementType()).largest;
  auto [low, high] = getRangeLessZero(side);
  return static_cast<double>(std::max(-low, high));
}

static Span getSpan(const Grid &level) {
  Type type = getElementTypeOrSelf(level.values);
  if (!type.isInteger())
    return Span::of(type);
  auto [low, high] = getIntegerRange(type, level.encoding);
  return Span::ofIntegers(static_cast<double>(std::max(-low, high)));
}

static Span getSpan(const Operand &side) {
  Type own = side.getElementType();
  auto isWhole = [](float entry) { return entry == std::round(entry); };
  if (!side.minimums.empty() ||
      (side.table && !llvm::all_of(side.table.asArrayRef(), isWhole)))
    return Span::of(Float32Type::get(own.getContext()));
  Span span =
      own.isInteger() ? Span::ofIntegers(getLargestCode(side)) : Span::of(own);
  for (const Grid &scale : side.scales)
    span = span.times(side.hasBoundedScales
                          ? Span{1, std::ldexp(1.0, kLeastBoundedExponent),
                                 std::ldexp(1.0, kMostBoundedExponent)}
                          : getSpan(scale));
  return span;
}

bool nvidia::foldsIntoFp8(const Operand &side) {
  return side.hasBoundedScales && isa<Float4E2M1FNType>(side.getElementType());
}

bool nvidia::hasIntegerScales(const Operand &side) {
  return llvm::any_of(side.scales, [](const Grid &scale) {
    return getElementTypeOrSelf(scale.values).isInteger();
  });
}

bool nvidia::scalesEachRow(const Operand &side) {
  return llvm::any_of(side.scales, [](const Grid &scale) {
    return !isConstantAlongK(scale) && scale.block.getRows() == 1;
  });
}

bool nvidia::isExactIn(const Operand &side, Type type) {
  Type own = side.getElementType();
  if (own == type && side.isPlain())
    return true;
  // These are decoded in f32.
  if (side.table || !side.minimums.empty() || hasIntegerScales(side) ||
      (side.highBits && (side.zeros || type.getIntOrFloatBitWidth() != 16)))
    return false;
  if (type.isInteger()) {
    if (!own.isInteger() || !side.scales.empty())
      return false;
    auto [low, high] = getRangeLessZero(side);
    return low >= INT8_MIN && high <= INT8_MAX;
  }
  if (isa<Float8E5M2Type>(type))
    return foldsIntoFp8(side) && side.scales.size() == 1;
  if (type.getIntOrFloatBitWidth() == 8)
    return isa<Float8E4M3FNType>(type) && side.scales.empty() && !side.zeros &&
           own.getIntOrFloatBitWidth() < 8 &&
           (!own.isInteger() || getLargestCode(side) <= 15);

  Span span = getSpan(side), room = Span::of(type);
  // bf16 has the range of f32, in which the dialect decodes.
  return span.digits <= room.digits && side.scales.size() <= 1 &&
         (type.isBF16() ||
          (span.smallest >= room.smallest && span.largest <= room.largest));
}

int64_t nvidia::countTerms(const Operand &side) {
  constexpr int64_t kF32Digits = 24, kBf16Digits = 8;
  return llvm::divideCeilSigned(std::min(getSpan(side).digits, kF32Digits),
                                kBf16Digits);
}

Type nvidia::getOperandType(const Schedule &schedule, const Operand &side) {
  Type own = side.getElementType();
  Builder b(own.getContext());
  if (appliesBlockScales(schedule))
    return own;
  switch (schedule.operands) {
  case OperandKind::Fp8:
    if (isa<Float8E5M2Type>(own) || (schedule.foldScales && foldsIntoFp8(side)))
      return b.getType<Float8E5M2Type>();
    return b.getType<Float8E4M3FNType>();
  case OperandKind::Int8:
    return b.getI8Type();
  case OperandKind::Bf16:
    return b.getBF16Type();
  case OperandKind::F16:
    return b.getF16Type();
  }
  llvm_unreachable("unknown kind of operand");
}

bool nvidia::sumsMinimumsApart(const Schedule &schedule,
                               const Operand &weights) {
  return !weights.minimums.empty() && !schedule.foldScales &&
         llvm::all_of(
             llvm::concat<const Grid>(weights.scales, weights.minimums),
             [&](const Grid &level) {
               return isConstantAlongK(level) ||
                      staysInBlock(level.block, weights.origin, kColumn,
                                   schedule.getStep());
             });
}

Operand nvidia::getDecodedPart(const Schedule &schedule, Operand side,
                               bool isRhs) {
  if (isRhs && sumsMinimumsApart(schedule, side))
    side.minimums.clear();
  if (!side.minimums.empty())
    return side;
  llvm::erase_if(side.scales, [&](const Grid &scale) {
    return isConstantAlongK(scale) ||
           (!(isRhs && schedule.foldScales) &&
            staysInBlock(scale.block, side.origin, kColumn,
                         schedule.getStep()));
  });
  return side;
}

int64_t nvidia::getNativeScaleBlock(const Product &product) {
  bool isFp4 = isa<Float4E2M1FNType>(product.lhs.getElementType()) &&
               isa<Float4E2M1FNType>(product.rhs.getElementType());
  auto getBlock = [&](const Operand &side) -> int64_t {
    auto varying =
        llvm::filter_to_vector(side.scales, std::not_fn(isConstantAlongK));
    if (varying.size() != 1 ||
        !isa<Float4E2M1FNType, Float6E2M3FNType, Float6E3M2FNType,
             Float8E4M3FNType, Float8E5M2Type>(side.getElementType()))
      return 0;
    Type type = getElementTypeOrSelf(varying.front().values);
    int64_t block = isFp4 && isa<Float8E4M3FNType>(type) ? 16 : 32;
    bool fits = (block == 16 || isa<Float8E8M0FNUType>(type)) &&
                varying.front().block.getColumns() == block &&
                side.origin[kColumn] % block == 0;
    return fits ? block : 0;
  };
  int64_t block = getBlock(product.lhs);
  return block == getBlock(product.rhs) ? block : 0;
}
