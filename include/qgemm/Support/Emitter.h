// A builder with short names for arithmetic, so that formulas read as formulas.

#ifndef QGEMM_SUPPORT_EMITTER_H
#define QGEMM_SUPPORT_EMITTER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

#include <concepts>

namespace mlir::qgemm {

/// A value, or a number that takes the type of the value beside it.
struct Term {
  template <typename T>
    requires std::convertible_to<T, Value>
  Term(T value) : value(value) {}
  template <std::integral T>
  Term(T number) : integer(static_cast<int64_t>(number)) {}
  Term(double number) : real(number) {}

  Value value;
  int64_t integer = 0;
  std::optional<double> real;
};

/// Every method works on scalars and vectors alike, and folds what it can.
/// Integer division, remainder and right shifts are unsigned.
class Emitter : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Inserts before `op`, with its location.
  explicit Emitter(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  template <typename Op, typename... Args>
  Op make(Args &&...args) {
    return Op::create(*this, getLoc(), std::forward<Args>(args)...);
  }

  Value constant(Type type, Term number);
  Value index(int64_t number) { return constant(getIndexType(), number); }
  Value i32(int64_t number) { return constant(getI32Type(), number); }
  Value i64(int64_t number) { return constant(getI64Type(), number); }
  Value boolean(bool truth) { return constant(getI1Type(), truth); }
  /// A vector of the given integers.
  Value constants(Type element, ArrayRef<int64_t> numbers);

  Value add(Value lhs, Term rhs);
  Value sub(Value lhs, Term rhs);
  Value mul(Value lhs, Term rhs);
  Value div(Value lhs, Term rhs);
  Value rem(Value lhs, Term rhs);
  Value ceilDiv(Value lhs, int64_t divisor);
  Value roundUp(Value lhs, int64_t multiple);
  /// Signed for integers. For floats, `rhs` unless the comparison holds.
  Value min(Value lhs, Term rhs);
  Value max(Value lhs, Term rhs);

  Value bitAnd(Value lhs, Term rhs);
  Value bitOr(Value lhs, Term rhs);
  Value bitXor(Value lhs, Term rhs);
  Value shl(Value lhs, Term rhs);
  Value shr(Value lhs, Term rhs);

  /// Signed for integers, and false on NaN for floats.
  Value eq(Value lhs, Term rhs);
  Value lt(Value lhs, Term rhs);
  Value le(Value lhs, Term rhs);
  Value gt(Value lhs, Term rhs);
  Value isNaN(Value value);
  Value select(Value condition, Term ifTrue, Term ifFalse);

  /// Between integer and index types, extending with zeros or the sign.
  Value zext(Value value, Type element);
  Value sext(Value value, Type element);
  /// To another element type of the same width.
  Value bitcast(Value value, Type element);
  /// The same bits as a flat vector of `element`, of whatever length.
  Value reinterpret(Value vector, Type element);

  /// Picks elements of a flat vector. An index of its length gives zero.
  Value pick(Value vector, ArrayRef<int64_t> indices);
  Value slice(Value vector, int64_t first, int64_t count);
  Value concat(ArrayRef<Value> vectors);
  Value splat(Value scalar, int64_t count);
  Value extract(Value vector, int64_t position);

  /// `pointer` plus a number of bytes.
  Value advance(Value pointer, Term bytes);

  /// An `scf.for`, whose body returns the next carried values.
  SmallVector<Value>
  loop(Value first, Value end, Term step, ValueRange carried,
       function_ref<SmallVector<Value>(Value, ValueRange)> body);
  void loop(Value first, Value end, Term step, function_ref<void(Value)> body);
  /// An `scf.if`, or just the branch that a constant condition takes.
  void when(Value condition, function_ref<void()> body,
            function_ref<void()> otherwise = nullptr);
  Value choose(Value condition, Type type, function_ref<Value()> ifTrue,
               function_ref<Value()> ifFalse);

private:
  Value materialize(Type type, Term term);
  template <typename IntegerOp, typename FloatOp = IntegerOp>
  Value binary(Value lhs, Term rhs);
  Value compare(arith::CmpIPredicate forIntegers,
                arith::CmpFPredicate forFloats, Value lhs, Term rhs);
};

/// The type of `value`, with `element` for its element type.
Type withElement(Value value, Type element);

/// The width of a scalar, or of a vector's or tensor's elements.
unsigned getElementBits(Type type);

/// The length of a flat vector.
int64_t getLength(Value vector);

} // namespace mlir::qgemm

#endif // QGEMM_SUPPORT_EMITTER_H
