// The elementwise arithmetic of the public ops, as arith ops on scalars or on
// vectors of one shape.

#ifndef QGEMM_NUMERICS_NUMERICS_H
#define QGEMM_NUMERICS_NUMERICS_H

#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm {

/// Any float of up to 16 bits to f32, exactly, with integer ops. Upstream's
/// conversions are library calls or are wrong for some codes.
Value widenFloat(Emitter &b, Value value);

/// The same in fewer ops, for a machine that widens f16 itself. Null if the
/// type is not f16 with bits left out.
Value widenThroughF16(Emitter &b, Value value);

/// f32 to the nearest value of a float type, with integer ops. Types of up to 8
/// bits saturate. For f8E8M0FNU the value must be a power of two or NaN.
Value narrowFloat(Emitter &b, Value value, FloatType type,
                  Rounding rounding = Rounding::NearestEven);

/// The smallest and the largest value of an integer type's codes.
std::pair<int64_t, int64_t> getIntegerRange(Type type, Encoding encoding);

/// Integer codes to their values, in an integer type that holds them.
Value decodeIntegers(Emitter &b, Value codes, Encoding encoding, Type type);

/// The smallest and the largest number that an operand's integer codes stand
/// for, before any zero point. A table's entries are rounded outward.
std::pair<int64_t, int64_t> getCodeRange(const Operand &operand);

/// `codes` with `highBits` above them, in an integer type that holds both.
Value joinBits(Emitter &b, Value codes, Value highBits, Type type);

/// The entries of `table` that `codes` number, as f32 or as an integer type,
/// with a tree of selects.
Value selectEntries(Emitter &b, Value codes, ArrayRef<float> table, Type type);

/// A level of scales or minimums as floats: integers become f32.
Value readLevel(Emitter &b, Value values, Encoding encoding);

/// One operand clause, applied to values of the same shape as the data.
struct Scaling {
  Encoding encoding = Encoding::Signed;
  int64_t constantZero = 0;
  /// Codes of any integer type, or null.
  Value zeros;
  /// Of any float type.
  SmallVector<Value, 2> scales, minimums;
  /// Either may be null.
  Value highBits;
  DenseF32ArrayAttr table;
  /// Lets the levels have fewer elements than the data: what is derived from
  /// them is computed first, and this then brings it to the data's shape.
  std::function<Value(Value)> spread = [](Value value) { return value; };
};

/// The formulas of QGemmOps.td. A subclass may keep float conversions as single
/// ops, to choose their instructions later.
class Numerics {
public:
  explicit Numerics(Emitter &b) : b(b) {}
  virtual ~Numerics() = default;

  /// From any float type to f32.
  Value toF32(Value value);
  /// From f32 to any float type.
  Value fromF32(Value value, Type type,
                Rounding rounding = Rounding::NearestEven);

  /// The f32 product of scales, or null if there are none.
  Value multiplyScales(ValueRange scales);
  /// The entries of `table` that `codes` number, as f32 or an integer type.
  virtual Value lookUp(Value codes, ArrayRef<float> table, Type type) {
    return selectEntries(b, codes, table, type);
  }
  /// To f32.
  Value dequantize(Value codes, const Scaling &scaling);
  /// With the result type, rounding and reciprocal of `op`.
  Value quantize(QuantizeOp op, Value input, const Scaling &scaling);
  /// From a block's f32 magnitude (the largest or the mean, and NaN or infinite
  /// if any element is) to its scale. `global` may be null.
  Value findScale(FindScaleOp op, Value magnitude, Value global);

protected:
  virtual Value widen(Value value) { return widenFloat(b, value); }
  virtual Value narrow(Value value, FloatType type, Rounding rounding) {
    return narrowFloat(b, value, type, rounding);
  }

  Emitter &b;
};

} // namespace mlir::qgemm

#endif // QGEMM_NUMERICS_NUMERICS_H
