// Decodes each operand of a K step into the instruction's type where that is
// exact. Any other operand is decoded in f32 and split into two or three bf16
// terms, which are multiplied one by one.

#include "TensorCoreDot.h"

#include "../Schedule/OperandTypes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static Value decodeCodes(Emitter &b, Value codes, Type type,
                         Encoding encoding = Encoding::Signed,
                         int64_t zero = 0) {
  if (getElementTypeOrSelf(codes) == type && encoding == Encoding::Signed &&
      zero == 0)
    return codes;
  return b.make<DecodeOp>(withElement(codes, type), codes, encoding, zero);
}

/// `values` times `scales`, times `factor`, with one rounding at most.
static Value applyScales(Emitter &b, Value values, Value scales,
                         double factor) {
  if (auto repeated = scales.getDefiningOp<vector::BroadcastOp>())
    scales = repeated.getSource();
  Type type = getElementTypeOrSelf(values);
  auto spread = [&](Value entries) {
    return stretch(b, entries, getShape(values));
  };
  auto plain = b.getAttr<ClauseAttr>(Encoding::Signed, 0, BlockAttr(),
                                     ArrayAttr(), 0, 0);
  if (isExactIn({scales, {}, plain}, type) &&
      (getElementBits(scales.getType()) == 8 ||
       getElementTypeOrSelf(scales) == type))
    return b.mul(values, spread(b.mul(decodeCodes(b, scales, type), factor)));

  TileNumerics numerics(b);
  Value exact = numerics.toF32(scales), high = numerics.fromF32(exact, type);
  Value low = numerics.fromF32(b.sub(exact, numerics.toF32(high)), type);
  return b.make<vector::FMAOp>(values, spread(high),
                               b.mul(values, spread(low)));
}

/// Multiplies `factor` by what the values are too small by.
static Value decodeIn(Emitter &b, const Operand &side, Type type,
                      double &factor) {
  Point shape = getShape(side.data);
  Value values =
      decodeCodes(b, side.data, type, side.encoding, side.constantZero);
  auto decode = values.getDefiningOp<DecodeOp>();
  if (side.zeros)
    values = b.sub(
        values,
        stretch(b, decodeCodes(b, side.zeros->values, type, side.encoding),
                shape));
  // An E4M3 scale has the room to make up for most of a raw float's exponent,
  // which saves a product for each code.
  constexpr double kRoom = 0x1p118;
  bool isRaw =
      decode && type.isBF16() && side.scales.size() == 1 &&
      isa<Float4E2M1FNType>(side.getElementType()) &&
      isa<Float8E4M3FNType>(getElementTypeOrSelf(side.scales.front().values));
  if (decode) {
    decode.setRaw(isRaw);
    factor *= getDecodingFactor(decode) / (isRaw ? kRoom : 1);
  }
  for (const Grid &scale : side.scales)
    values = applyScales(b, values, scale.values, isRaw ? kRoom : 1);
  return values;
}

/// Zero for an infinity or a NaN.
static Value keepFinite(Emitter &b, Value values) {
  return b.select(b.lt(b.make<math::AbsFOp>(values), HUGE_VAL), values, 0.0);
}

namespace {
/// Tiles that add up to one side.
struct Terms {
  SmallVector<Value> tiles;
  /// Stands for the first against the other side's later ones. Those may be
  /// zero where their sum is not, and would turn an infinity into a NaN.
  Value finite;
};
} // namespace

static Terms cutIntoTerms(Emitter &b, const Operand &side) {
  TileNumerics numerics(b);
  Value whole =
      numerics.dequantize(side.data, getScaling(b, side, getShape(side.data)));
  // Rounding toward zero cannot overflow.
  auto cut = [&](Value values) {
    return b.bitcast(b.bitAnd(b.bitcast(values, b.getI32Type()), 0xFFFF0000),
                     b.getF32Type());
  };
  auto narrow = [&](Value values) {
    return numerics.fromF32(values, b.getBF16Type());
  };
  Value rest = keepFinite(b, whole);
  Terms terms{{narrow(b.select(b.isNaN(whole), whole, cut(whole)))},
              narrow(cut(rest))};
  while (std::ssize(terms.tiles) < countTerms(side)) {
    rest = b.sub(rest, cut(rest));
    terms.tiles.push_back(narrow(cut(rest)));
  }
  return terms;
}

static Terms decodeSide(Emitter &b, const Operand &side, Type type,
                        bool mayRound, double &factor) {
  if (!mayRound && !isExactIn(side, type))
    return cutIntoTerms(b, side);
  Value values = decodeIn(b, side, type, factor);
  if (!type.isBF16())
    return {{values}, values};
  TileNumerics numerics(b);
  return {{values},
          numerics.fromF32(keepFinite(b, numerics.toF32(values)), type)};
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
  auto getTerms = [&](const Operand &side, bool mayRound) -> Terms {
    if (isNative)
      return {{side.data}};
    return decodeSide(b, side, getOperandType(schedule, side), mayRound,
                      factor);
  };
  Terms lhs = getTerms(decoded.lhs, false),
        rhs = getTerms(decoded.rhs, schedule.foldScales);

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

  Value sum;
  // The smallest go first. A pair of later terms may be below f32's last digit.
  for (int64_t i : llvm::reverse(llvm::seq(std::ssize(lhs.tiles)))) {
    for (int64_t j : llvm::reverse(llvm::seq(std::ssize(rhs.tiles)))) {
      if (i + j > 2)
        continue;
      Value dot = multiply(i == 0 && j > 0 ? lhs.finite : lhs.tiles[i],
                           j == 0 && i > 0 ? rhs.finite : rhs.tiles[j]);
      sum = sum ? b.add(dot, sum) : dot;
    }
  }
  // The step is short enough for this to be exact.
  if (op.getProduct().isInteger() && !info.accumulatorElement.isInteger())
    sum = b.make<arith::FPToSIOp>(withElement(sum, b.getI32Type()), sum);
  return {sum, factor};
}
