// A matmul's loop would decode the activations again for each tile of columns,
// and may have to give up its fastest instruction to do so. Where the back end
// asks for it, a kernel of its own decodes them once, with no rounding.
//
// Values that no operand type holds become a sum of bf16 terms, each with its
// own matmul.

#include "mlir/Dialect/Math/IR/Math.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

#include <cmath>

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_DECODEAHEAD
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Emits ops that run as one kernel.
ValueRange fuse(Emitter &b, TypeRange types,
                function_ref<SmallVector<Value>()> body) {
  auto fused = b.make<FusedOp>(types);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&fused.getRegion());
  b.make<YieldOp>(body());
  return fused.getResults();
}

/// An f32 tensor with the sizes of `like`.
Value fill(Emitter &b, Value like, double number) {
  return b.make<tensor::SplatOp>(b.constant(b.getF32Type(), number),
                                 withElement(like, b.getF32Type()),
                                 getDynamicSizes(b, like));
}

/// To or from f32.
Value convert(Emitter &b, Value tensor, Type element) {
  Type type = withElement(tensor, element);
  if (type == tensor.getType())
    return tensor;
  if (element.isF32())
    return b.make<arith::ExtFOp>(type, tensor);
  return b.make<arith::TruncFOp>(type, tensor);
}

Value dequantize(Emitter &b, const Operand &side, Type element) {
  Type type = withElement(side.data, element);
  if (side.isPlain() && side.data.getType() == type)
    return side.data;
  return b.make<DequantizeOp>(type, side.data, side.getGrids(),
                              side.getClause());
}

/// Scales each row of f32 values that lies near an end of the range toward the
/// middle, and has `product` undo that. The least term would otherwise
/// underflow, or a sum overflow before the weights' scale is applied.
void normalizeRows(Emitter &b, Operand &values, Operand &product) {
  constexpr double kLarge = 0x1p88, kSmall = 0x1p-64, kShift = 0x1p40;
  auto row = b.getAttr<BlockAttr>(1, BlockAttr::kWhole);
  auto type =
      RankedTensorType::get({getShape(values.data)[kRow], 1}, b.getF32Type());
  Value amax = b.make<FindScaleOp>(type, ScaleRule::Ratio, values.data, row,
                                   APFloat(1.0F), Value(), FloatAttr(),
                                   FloatAttr(), FloatAttr(), IntegerAttr());
  Value one = fill(b, amax, 1), up = fill(b, amax, kShift),
        down = fill(b, amax, 1 / kShift),
        isLarge = b.gt(amax, fill(b, amax, kLarge)),
        isSmall = b.lt(amax, fill(b, amax, kSmall));
  ValueRange factors = fuse(b, {type, type}, [&]() -> SmallVector<Value> {
    return {b.select(isLarge, down, b.select(isSmall, up, one)),
            b.select(isLarge, up, b.select(isSmall, down, one))};
  });
  values.scales.push_back({factors[0], row});
  product.scales.push_back({factors[1], row});
}

/// The largest first. That one alone holds an infinity or a NaN.
SmallVector<Value> splitIntoTerms(Emitter &b, const Operand &side,
                                  int64_t count) {
  Type bf16 = b.getBF16Type(), f32 = b.getF32Type();
  Value zero = fill(b, side.data, 0), infinity = fill(b, side.data, HUGE_VAL),
        shrink = fill(b, side.data, 1 - 0x1p-8);
  return fuse(b, SmallVector<Type>(count, withElement(side.data, bf16)), [&] {
    Value whole = dequantize(b, side, f32), nearest = convert(b, whole, bf16);
    Value magnitude = b.make<math::AbsFOp>(whole),
          isFinite = b.lt(magnitude, infinity);
    // The first is rounded toward zero, so that its product cannot overflow.
    Value roundsUp =
        b.gt(b.make<math::AbsFOp>(convert(b, nearest, f32)), magnitude);
    SmallVector<Value> terms = {
        b.select(roundsUp, convert(b, b.mul(whole, shrink), bf16), nearest)};
    Value rest = whole;
    while (std::ssize(terms) < count) {
      rest = b.sub(rest, convert(b, terms.back(), f32));
      terms.push_back(convert(b, b.select(isFinite, rest, zero), bf16));
    }
    return terms;
  });
}

/// Operands that add up to `side`, with the scales that `form` leaves.
SmallVector<Operand, 1> decode(Emitter &b, const Operand &side,
                               const DecodedForm &form) {
  Operand applied = side, left = side;
  auto isApplied = [&](const Grid &scale) {
    return form.appliesScales && !isConstantAlongK(scale);
  };
  llvm::erase_if(applied.scales, std::not_fn(isApplied));
  llvm::erase_if(left.scales, isApplied);
  left.encoding = Encoding::Signed;
  left.constantZero = 0;
  left.zeros.reset();
  for (Operand *each : {&applied, &left})
    if (each->getGrids().empty())
      each->origin = {0, 0};

  SmallVector<Value> terms;
  if (form.terms > 1) {
    if (side.isPlain() && side.getElementType().isF32())
      normalizeRows(b, applied, left);
    terms = splitIntoTerms(b, applied, form.terms);
  } else if (getElementBits(form.element) > 8) {
    terms = {dequantize(b, applied, form.element)};
  } else {
    Operand plain = left;
    plain.scales.clear();
    plain.origin = {0, 0};
    terms = {b.make<QuantizeOp>(withElement(side.data, form.element),
                                dequantize(b, applied, b.getF32Type()),
                                ValueRange(), plain.getClause(),
                                Rounding::NearestEven, FloatAttr())};
  }
  return llvm::map_to_vector<1>(terms, [&](Value term) {
    left.data = term;
    return left;
  });
}

/// `b` must be outside of any fused region around `op`.
void multiplyTerms(Emitter &b, MatmulOp op, ArrayRef<Operand> terms) {
  auto multiply = [&](Emitter &at, const Operand &lhs, Value dest) {
    auto product = at.make<MatmulOp>(lhs, op.getRhsOperand(), dest);
    product->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    return product;
  };
  Emitter here(op);
  if (terms.size() == 1)
    return replaceOp(op, multiply(here, terms[0], op.getDest()).getResult());

  Value rest = fill(b, op.getDest(), 0),
        infinity = fill(b, op.getDest(), HUGE_VAL);
  for (const Operand &term : llvm::reverse(terms.drop_front())) {
    MatmulOp product = multiply(b, term, rest);
    // Those are about the kernel with the epilogue.
    product->removeAttr(QGemmDialect::kScheduleAttr);
    product->removeAttr(QGemmDialect::kNotFusedAttr);
    rest = product;
  }
  auto finish = [&]() -> SmallVector<Value> {
    Value first =
        multiply(here, terms[0], convert(here, op.getDest(), b.getF32Type()));
    // Against an infinite weight, a later term may be zero or of either sign.
    Value sum = here.select(here.lt(here.make<math::AbsFOp>(first), infinity),
                            here.add(first, rest), first);
    return {convert(here, sum, getElementTypeOrSelf(op.getType()))};
  };
  if (isa<FusedOp>(op->getParentOp()))
    return replaceOp(op, finish());
  ValueRange result = fuse(here, op.getType(), finish);
  if (Attribute reason = op->getAttr(QGemmDialect::kNotFusedAttr))
    result.front().getDefiningOp()->setAttr(QGemmDialect::kNotFusedAttr,
                                            reason);
  replaceOp(op, result);
}

/// As far as that is known before there are kernels.
Workload describeWork(ArrayRef<MatmulOp> products, const Operand &lhs) {
  MatmulOp op = products.front();
  Workload work{{lhs, op.getRhsOperand()},
                getShape(op.getRhs())[kRow],
                products.size() > 1};
  if (auto unpack = op.getRhs().getDefiningOp<UnpackOp>())
    work.rhsLayout = unpack.getStorageLayout();
  work.mayRoundDecoding = op->hasAttr(QGemmDialect::kInexactDecodeAttr);
  work.mayAccumulateInF16 = op->hasAttr(QGemmDialect::kF16SumsAttr);
  return work;
}

/// Whether the product would lose something that it is promised: the exact sum
/// of integers, up to its own limit on K, or its schedule.
bool isWorse(const Workload &before, const Workload &after, MatmulOp op,
             const Target &target) {
  bool wasInteger = before.product.isInteger(),
       isInteger = after.product.isInteger();
  if (ShapedType::isDynamic(getShape(op.getLhs())[kColumn])
          ? wasInteger || isInteger
          : wasInteger && !isInteger)
    return true;
  auto hint = op->getAttrOfType<StringAttr>(QGemmDialect::kScheduleAttr);
  auto fits = [&](const Workload &work) {
    return expectedToOptional(
               target.backend->scheduleMatmul(work, target, hint.getValue()))
        .has_value();
  };
  return hint && !hint.empty() && !fits(after) && fits(before);
}

/// `kernel` is a product, or a fused region whose products share their lhs.
void decodeAhead(Operation *kernel, const Target &target) {
  SmallVector<MatmulOp> products = collect<MatmulOp>(kernel);
  MatmulOp first = products.front();
  Workload work = describeWork(products, first.getLhsOperand());
  std::optional<DecodedForm> form =
      target.backend->chooseDecodedForm(work, target);
  if (!form)
    return;
  Emitter b(kernel);
  SmallVector<Operand, 1> terms = decode(b, work.product.lhs, *form);
  if (isWorse(work, describeWork(products, terms.front()), first, target))
    return;
  for (MatmulOp op : products) {
    b.setLoc(op.getLoc());
    multiplyTerms(b, op, terms);
  }
}

struct DecodeAhead : impl::DecodeAheadBase<DecodeAhead> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    llvm::SetVector<Operation *> kernels;
    getOperation().walk([&](MatmulOp op) {
      kernels.insert(isa<FusedOp>(op->getParentOp()) ? op->getParentOp() : op);
    });
    for (Operation *kernel : kernels)
      decodeAhead(kernel, *target);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
