// Decodes each operand of a K step into the instruction's type where that is
// exact. Any other operand is decoded in f32, and then rounded if the product
// allows it, or else split into two or three bf16 terms, which are multiplied
// one by one. Minimums that stay the same within a step are not decoded.

#include "TensorCoreDot.h"

#include "../Schedule/OperandTypes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Scales.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// bf16 holds every integer up to this.
static constexpr double kBf16Integers = 256;

static Value decodeCodes(Emitter &b, Value codes, Type type,
                         Encoding encoding = Encoding::Signed,
                         int64_t zero = 0) {
  if (getElementTypeOrSelf(codes) == type && encoding == Encoding::Signed &&
      zero == 0)
    return codes;
  return b.make<DecodeOp>(withElement(codes, type), codes, encoding, zero);
}

/// Narrow integers are decoded as the fraction of a power of two, which is then
/// subtracted. Left on both the codes and their zero points, it cancels.
static Value subtractZeroPoints(Emitter &b, const Operand &side, Type type) {
  Value zeros = side.zeros->values;
  unsigned bits = getElementBits(side.data.getType());
  int64_t bias = 0;
  if (auto wide = dyn_cast<FloatType>(type);
      wide && bits < 8 && getElementBits(zeros.getType()) == bits)
    bias = (int64_t{1} << (wide.getFPMantissaWidth() - 1)) +
           (side.encoding == Encoding::Signed ? int64_t{1} << (bits - 1) : 0);
  Value codes = decodeCodes(b, side.data, type, side.encoding, -bias);
  return b.sub(codes,
               stretch(b, decodeCodes(b, zeros, type, side.encoding, -bias),
                       getShape(codes)));
}

/// A side's codes with their high bits, less their zero points.
static Value decodeCodes(Emitter &b, const Operand &side, Type type) {
  if (side.zeros)
    return subtractZeroPoints(b, side, type);
  if (!side.highBits)
    return decodeCodes(b, side.data, type, side.encoding, side.constantZero);
  Value upper = side.highBits->values;
  unsigned bits = getElementBits(side.data.getType());
  if (bits + getElementBits(upper.getType()) < 8)
    return b.make<DecodeOp>(withElement(upper, type), side.data,
                            Encoding::Unsigned, side.constantZero, false,
                            Value(), upper);
  Value high = decodeCodes(b, upper, type, Encoding::Unsigned);
  return b.make<vector::FMAOp>(
      high, b.constant(high.getType(), int64_t{1} << bits),
      decodeCodes(b, side.data, type, Encoding::Unsigned, side.constantZero));
}

/// `values` times `scales`, times `factor`, with one rounding at most.
static Value applyScales(Emitter &b, Value values, Value scales, double factor,
                         bool isBounded) {
  if (auto repeated = scales.getDefiningOp<vector::BroadcastOp>())
    scales = repeated.getSource();
  Type type = getElementTypeOrSelf(values);
  auto spread = [&](Value entries) {
    return stretch(b, entries, getShape(values));
  };
  auto plain = b.getAttr<ClauseAttr>(Encoding::Signed, 0, BlockAttr(),
                                     ArrayAttr(), 0, 0);
  if (isBounded && type.isBF16()) {
    // No code needs care, since any finite number will do for a block of zeros.
    auto decode =
        b.make<DecodeOp>(withElement(scales, type), scales, Encoding::Signed);
    decode.setRaw(true);
    return b.mul(values, spread(b.mul(decode, factor)));
  }
  if (isExactIn({scales, {}, plain}, type) &&
      (getElementBits(scales.getType()) == 8 ||
       getElementTypeOrSelf(scales) == type))
    return b.mul(values, spread(b.mul(decodeCodes(b, scales, type), factor)));

  TileNumerics numerics(b);
  Value exact = numerics.toF32(scales), high = numerics.fromF32(exact, type);
  if (isBounded)
    return b.mul(values, spread(high));
  Value low = numerics.fromF32(b.sub(exact, numerics.toF32(high)), type);
  return b.make<vector::FMAOp>(values, spread(high),
                               b.mul(values, spread(low)));
}

/// Multiplies `factor` by what the values are too small by.
static Value decodeIn(Emitter &b, const Operand &side, Type type,
                      double &factor) {
  Point shape = getShape(side.data);
  if (isa<Float8E5M2Type>(type) && !side.scales.empty()) {
    auto decode = b.make<DecodeOp>(
        withElement(side.data, type), side.data, side.encoding, 0, false,
        stretch(b, side.scales.front().values, shape), Value());
    factor *= getDecodingFactor(decode);
    return decode;
  }
  Value values = decodeCodes(b, side, type);
  auto decode = values.getDefiningOp<DecodeOp>();
  // An E4M3 or a bounded scale has the room to make up for most of a raw
  // float's exponent, which saves a product for each code.
  constexpr double kRoom = 0x1p118;
  bool isRaw =
      decode && type.isBF16() && side.scales.size() == 1 &&
      isa<Float4E2M1FNType>(side.getElementType()) &&
      (side.hasBoundedScales ||
       isa<Float8E4M3FNType>(getElementTypeOrSelf(side.scales.front().values)));
  if (decode) {
    decode.setRaw(isRaw);
    factor *= getDecodingFactor(decode) / (isRaw ? kRoom : 1);
  }
  for (const Grid &scale : side.scales)
    values = applyScales(b, values, scale.values, isRaw ? kRoom : 1,
                         side.hasBoundedScales);
  return values;
}

/// Whether `type` holds the codes, and one product in it gives the values.
static bool hasOneFloatScale(Operand side, Type type) {
  bool isSimple = side.scales.size() == 1 && !hasIntegerScales(side);
  side.scales.clear();
  return isSimple && isExactIn(side, type);
}

/// Codes go through bf16 if it holds them, since that decodes two at a time.
static Value decodeInF32(Emitter &b, const Operand &side) {
  Type bf16 = b.getBF16Type();
  Scaling scaling = getScaling(b, side, getShape(side.data));
  Value codes = side.data;
  if (getElementBits(codes.getType()) <= 8 && !side.table && !side.zeros &&
      getLargestCode(side) <= kBf16Integers)
    codes = decodeCodes(b, side, bf16);
  TileNumerics numerics(b);
  if (scaling.scales.empty() || scaling.minimums.empty())
    return numerics.dequantize(codes, scaling);
  auto take = [&](SmallVector<Value, 2> &levels) {
    return scaling.spread(numerics.multiplyScales(std::exchange(levels, {})));
  };
  Value scale = take(scaling.scales), minimum = take(scaling.minimums);
  return b.make<vector::FMAOp>(numerics.dequantize(codes, scaling), scale,
                               minimum);
}

/// The largest first. Each has the sign of the whole, and is zero only if that
/// is, so that an infinity on the other side gives no NaN.
static SmallVector<Value> splitIntoTerms(Emitter &b, Value whole,
                                         int64_t count) {
  // Of the whole. It is rounded away wherever a term is not zero.
  constexpr double kLeastShare = 0x1p-40;
  // Rounding toward zero cannot overflow.
  auto truncate = [&](Value values) {
    return b.bitcast(b.bitAnd(b.bitcast(values, b.getI32Type()), 0xFFFF0000),
                     b.getF32Type());
  };
  auto narrow = [&](Value values) {
    return TileNumerics(b).fromF32(values, b.getBF16Type());
  };
  Value term = truncate(whole), rest = whole;
  SmallVector<Value> terms = {narrow(term)};
  while (std::ssize(terms) < count) {
    rest = b.sub(rest, term);
    // Infinity less itself is NaN. Any finite number will do in its place.
    if (terms.size() == 1)
      rest =
          b.make<arith::MaxNumFOp>(rest, b.constant(rest.getType(), -0x1p127));
    term = std::ssize(terms) + 1 < count ? truncate(rest) : rest;
    terms.push_back(narrow(b.make<vector::FMAOp>(
        whole, b.constant(whole.getType(), kLeastShare), term)));
  }
  return terms;
}

/// Tiles that add up to one side.
static SmallVector<Value> decodeSide(Emitter &b, const Operand &side, Type type,
                                     bool mayRound, double &factor) {
  if (isExactIn(side, type) || (mayRound && hasOneFloatScale(side, type)))
    return {decodeIn(b, side, type, factor)};
  Value whole = decodeInF32(b, side);
  if (mayRound || countTerms(side) == 1)
    return {TileNumerics(b).fromF32(whole, type)};
  return splitIntoTerms(b, whole, countTerms(side));
}

/// Past the end a load gives zero bits, or the rest of a byte.
static bool readsAsZero(const Operand &side) {
  return getElementBits(side.getElementType()) >= 8 && !side.zeros &&
         side.isScaledData() && side.constantZero == 0;
}

PartialProduct nvidia::emitTensorCoreDot(Emitter &b, ScaledDotOp op,
                                         const Product &decoded) {
  const Schedule &schedule = getSchedule(op);
  InstructionInfo info = op.getInstructionAttr().getInfo();
  bool isNative = info.scaleBlock != 0;
  double factor = 1;
  auto getTerms = [&](const Operand &side,
                      bool mayRound) -> SmallVector<Value> {
    if (isNative)
      return {side.data};
    return decodeSide(b, side, getOperandType(schedule, side), mayRound,
                      factor);
  };
  Operand weights = decoded.rhs;
  SmallVector<Grid, 2> minimums;
  if (weights.scales.empty() && !schedule.foldScales &&
      llvm::all_of(weights.minimums, [](const Grid &level) {
        return getShape(level.values)[kColumn] == 1;
      }))
    std::swap(minimums, weights.minimums);
  SmallVector<Value> lhs = getTerms(decoded.lhs, false);
  double lhsFactor = factor;
  SmallVector<Value> rhs = getTerms(weights, schedule.foldScales);

  // What a side decodes to past the end is finite, so one side's zeros will do.
  bool needsMask =
      op.getValidK() && !readsAsZero(decoded.lhs) && !readsAsZero(decoded.rhs);
  auto multiply = [&](Value left, Value right) -> Value {
    Value &first = schedule.swapOperands ? right : left;
    if (needsMask)
      first = b.make<MaskOp>(first, op.getValidK());
    if (isNative)
      for (auto [tile, side] :
           {std::pair(&left, &decoded.lhs), std::pair(&right, &decoded.rhs)})
        *tile = b.make<WithScalesOp>(
            *tile, stretch(b, side->scales.front().values, getShape(*tile)));
    return b.make<DotOp>(VectorType::get(getShape(op), info.accumulatorElement),
                         left, right, Value(), op.getInstructionAttr());
  };

  auto multiplyBy = [&](ArrayRef<Value> terms) {
    Value sum;
    // The smallest go first. A pair of later terms may be below f32's last
    // digit.
    for (int64_t i : llvm::reverse(llvm::seq(std::ssize(lhs)))) {
      for (int64_t j : llvm::reverse(llvm::seq(std::ssize(terms)))) {
        if (i + j > 2)
          continue;
        Value dot = multiply(lhs[i], terms[j]);
        sum = sum ? b.add(dot, sum) : dot;
      }
    }
    return sum;
  };
  Value sum = multiplyBy(rhs);
  if (!minimums.empty()) {
    // A product with ones gives the row sums where the accumulators are.
    Value ones =
        b.constant(rhs.front().getType(),
                   factor == lhsFactor ? Term(1) : Term(lhsFactor / factor));
    return {
        sum, factor, readLevel(b, multiplyBy(ones), Encoding::Signed),
        stretch(b, alongColumns(b, multiplyLevels(b, minimums)), getShape(op))};
  }
  // The step is short enough for this to be exact.
  if (op.getProduct().isInteger() && !info.accumulatorElement.isInteger())
    sum = b.make<arith::FPToSIOp>(withElement(sum, b.getI32Type()), sum);
  return {sum, factor};
}
