// Lowers each `qtile.downcast` for which the GPU has a `cvt` instruction, or a
// shorter sequence than integer arithmetic, and widens FP4 and FP6.
// qtile-expand-conversions takes the rest.

#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

#include <cmath>

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERCONVERSIONS
#include "Passes.h.inc"

namespace {

/// The intrinsic that narrows two f32 values at once, if there is one.
StringRef findPairConversion(Type type, const Architecture &architecture) {
  if (architecture.hasFp8 && isa<Float8E4M3FNType>(type))
    return "llvm.nvvm.ff.to.e4m3x2.rn";
  if (architecture.hasFp8 && isa<Float8E5M2Type>(type))
    return "llvm.nvvm.ff.to.e5m2x2.rn";
  if (!architecture.convertsFp4)
    return "";
  if (isa<Float4E2M1FNType>(type))
    return "llvm.nvvm.ff.to.e2m1x2.rn.satfinite";
  if (isa<Float6E2M3FNType>(type))
    return "llvm.nvvm.ff.to.e2m3x2.rn.satfinite";
  return isa<Float6E3M2FNType>(type) ? "llvm.nvvm.ff.to.e3m2x2.rn.satfinite"
                                     : "";
}

Value narrowInPairs(Emitter &b, Value value, FloatType type,
                    StringRef intrinsic) {
  // For a type without a NaN, the instruction would give the largest value.
  if (type.getWidth() < 8)
    value = b.select(b.isNaN(value), 0.0, value);
  SmallVector<Value> elements = getElements(b, value), pairs;
  // The first operand lands in the high half, of a byte for FP4 and else of
  // two.
  Type code = b.getIntegerType(type.getWidth() == 4 ? 4 : 8);
  for (size_t i = 0; i < elements.size(); i += 2) {
    Value pair = callIntrinsic(
        b, intrinsic, b.getI16Type(),
        {elements[std::min(i + 1, elements.size() - 1)], elements[i]});
    pairs.push_back(b.zext(pair, b.getIntegerType(2 * getElementBits(code))));
  }
  Value codes =
      b.slice(b.reinterpret(fromElements(b, pairs), code), 0, getLength(value));
  return b.bitcast(b.zext(codes, b.getIntegerType(type.getWidth())), type);
}

/// E2M1's code is the least of 2x, x + 2, x/2 + 4 and 7, rounded. That keeps
/// the work on the GPU's float pipe, which is twice as wide as its integer one.
Value narrowToE2M1(Emitter &b, Value value, FloatType type) {
  constexpr double kShifter = 0x1p23; // Leaves an integer in the low bits.
  Type i32 = b.getI32Type();
  auto line = [&](Value x, double slope, double offset) -> Value {
    return b.make<vector::FMAOp>(x, b.constant(x.getType(), slope),
                                 b.constant(x.getType(), offset));
  };
  // Clamping to [0, 1] is free, and turns NaN into 0.
  auto clamp = [&](Value x) {
    return callOnEach(b, "llvm.nvvm.saturate.f", x);
  };
  Value magnitude = b.make<math::AbsFOp>(value);
  Value low = line(clamp(b.mul(magnitude, 0.25)), 8, kShifter);
  Value middle = b.add(magnitude, kShifter + 2);
  Value high = line(clamp(line(magnitude, 0.25, -0.5)), 2, kShifter + 5);
  Value code = b.min(b.min(b.bitcast(low, i32), b.bitcast(middle, i32)),
                     b.bitcast(high, i32));
  // A GPU's arithmetic gives only positive NaNs, but memory may hold others.
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(value.getDefiningOp()))
    value = b.min(value, 1.0);
  Value sign = b.bitAnd(b.shr(b.bitcast(value, i32), 28), 8);
  return b.bitcast(b.zext(b.bitOr(code, sign), b.getIntegerType(4)), type);
}

/// Null if there is no faster way than the portable one.
Value downcast(Emitter &b, DowncastOp op, const Architecture &architecture) {
  auto type = cast<FloatType>(getElementTypeOrSelf(op.getType()));
  if (op.getRounding() != Rounding::NearestEven)
    return nullptr;
  if (type.isBF16())
    return b.make<arith::TruncFOp>(op.getType(), op.getInput());
  if (StringRef intrinsic = findPairConversion(type, architecture);
      !intrinsic.empty())
    return narrowInPairs(b, op.getInput(), type, intrinsic);
  return isa<Float4E2M1FNType>(type) ? narrowToE2M1(b, op.getInput(), type)
                                     : nullptr;
}

/// With its fields at the ends of f32's, a number is too small by the
/// difference of the biases. A GPU multiplies subnormals at full speed.
Value widenFiniteOnly(Emitter &b, Value value) {
  constexpr int kF32FractionBits = 23, kF32MinExponent = -126;
  auto type = cast<FloatType>(getElementTypeOrSelf(value));
  int64_t bits = type.getWidth(),
          shift = kF32FractionBits - (type.getFPMantissaWidth() - 1);
  Value code = b.sext(b.bitcast(value, b.getIntegerType(bits)), b.getI32Type());
  Value fields = b.bitAnd(b.shl(code, shift),
                          int64_t{1} << 31 | llvm::maxIntN(bits) << shift);
  return b.mul(
      b.bitcast(fields, b.getF32Type()),
      std::ldexp(1.0, APFloat::semanticsMinExponent(type.getFloatSemantics()) -
                          kF32MinExponent));
}

struct LowerConversions : impl::LowerConversionsBase<LowerConversions> {
  void runOnOperation() override {
    const Architecture *architecture = findArchitecture(getOperation());
    if (!architecture)
      return signalPassFailure();
    lowerEach<DowncastOp>(getOperation(), [&](Emitter &b, DowncastOp op) {
      if (Value result = downcast(b, op, *architecture))
        replaceOp(op, result);
    });
    lowerEach<arith::ExtFOp>(getOperation(), [](Emitter &b, arith::ExtFOp op) {
      if (getElementBits(op.getIn().getType()) < 8 &&
          getElementTypeOrSelf(op.getType()).isF32())
        replaceOp(op, widenFiniteOnly(b, op.getIn()));
    });
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
