// Expands what LLVM would get wrong, or would leave to a call for each element:
// conversions of floats under 16 bits, conversions to narrow integers, and the
// functions of softmax and GELU.

#include "Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_EXPANDARITHMETIC
#include "Passes.h.inc"

namespace {

bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && (isDataType(type) || isScaleType(type)) &&
         getElementBits(type) <= 8;
}

Value convert(Emitter &b, Value value, Type type) {
  return convertScalarToDtype(b, b.getLoc(), value, type,
                              /*isUnsignedCast=*/false);
}

void expand(Emitter &b, arith::ExtFOp op) {
  if (isNarrowFloat(op.getIn().getType()))
    tile::replaceOp(op, convert(b, widenFloat(b, op.getIn()), op.getType()));
}

APFloat roundTo(APFloat value, FloatType type) {
  bool isInexact = false;
  value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                &isInexact);
  return value;
}

/// Unlike qgemm.quantize, arith.truncf does not saturate in a type that has an
/// infinity or a NaN.
Value narrowWithOverflow(Emitter &b, Value value, FloatType type) {
  Type f32 = value.getType(), i32 = b.getI32Type();
  if (isa<Float8E8M0FNUType>(type))
    return b.bitcast(b.zext(b.shr(b.bitcast(value, i32), 23), b.getI8Type()),
                     type);
  Value code = narrowFloat(b, value, type);
  APFloat largest = APFloat::getLargest(type.getFloatSemantics()),
          below = largest;
  if (!APFloat::semanticsHasNaN(type.getFloatSemantics()))
    return code;
  below.next(/*nextDown=*/true);
  APFloat first(1.5F * largest.convertToFloat() -
                0.5F * below.convertToFloat());
  if (roundTo(first, type).isFinite())
    first.next(/*nextDown=*/false);
  for (int sign : {1, -1}) {
    Value overflows = b.le(b.constant(f32, first.convertToDouble()),
                           b.mul(value, 1.0 * sign));
    APFloat huge =
        roundTo(APFloat::getInf(APFloat::IEEEsingle(), sign < 0), type);
    code =
        b.select(overflows, b.make<arith::ConstantFloatOp>(type, huge), code);
  }
  return code;
}

void expand(Emitter &b, arith::TruncFOp op) {
  if (isNarrowFloat(op.getType()))
    tile::replaceOp(
        op, narrowWithOverflow(b, convert(b, op.getIn(), b.getF32Type()),
                               cast<FloatType>(op.getType())));
}

/// A value out of range is poison, but ONNX's importer converts unsigned zero
/// points as signed ones and relies on their wrapping.
void expand(Emitter &b, arith::FPToSIOp op) {
  if (op.getType().isInteger() && getElementBits(op.getType()) < 32)
    tile::replaceOp(op,
                    b.sext(b.make<arith::FPToSIOp>(b.getI32Type(), op.getIn()),
                           op.getType()));
}

struct ExpandArithmetic : impl::ExpandArithmeticBase<ExpandArithmetic> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    arith::populateExpandScalingExtTruncPatterns(patterns);
    math::populateExpansionPatterns(patterns, {"fpowi"});
    auto isHot = [](StringRef name) {
      return name == math::ExpOp::getOperationName() ||
             name == math::ErfOp::getOperationName() ||
             name == math::TanhOp::getOperationName();
    };
    populateMathF32ExpansionPatterns(patterns, isHot);
    populateMathPolynomialApproximationPatterns(patterns, isHot);
    populateMathAlgebraicSimplificationPatterns(patterns);
    FrozenRewritePatternSet frozen(std::move(patterns));
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      (void)applyPatternsGreedily(function, frozen);
      tile::lowerEach<arith::FPToSIOp, arith::TruncFOp, arith::ExtFOp>(
          function, [](Emitter &b, auto op) { expand(b, op); });
    }
  }
};

} // namespace
} // namespace mlir::qgemm::whole
