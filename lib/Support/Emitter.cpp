#include "qgemm/Support/Emitter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qgemm;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

Type qgemm::withElement(Value value, Type element) {
  auto shaped = dyn_cast<ShapedType>(value.getType());
  return shaped ? shaped.clone(element) : element;
}

unsigned qgemm::getElementBits(Type type) {
  return getElementTypeOrSelf(type).getIntOrFloatBitWidth();
}

int64_t qgemm::getLength(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

static bool isFloat(Value value) {
  return isa<FloatType>(getElementTypeOrSelf(value));
}

static APInt truncateTo(Type type, int64_t number) {
  return APInt(type.isIndex() ? 64 : type.getIntOrFloatBitWidth(), number,
               /*isSigned=*/true, /*implicitTrunc=*/true);
}

Value Emitter::constant(Type type, Term number) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr value;
  if (isa<FloatType>(element))
    value = getFloatAttr(
        element, number.real.value_or(static_cast<double>(number.integer)));
  else
    value = getIntegerAttr(element, truncateTo(element, number.integer));
  if (auto shaped = dyn_cast<ShapedType>(type))
    value = DenseElementsAttr::get(shaped, value);
  return make<arith::ConstantOp>(value);
}

Value Emitter::constants(Type element, ArrayRef<int64_t> numbers) {
  auto values = llvm::map_to_vector(
      numbers, [&](int64_t number) { return truncateTo(element, number); });
  return make<arith::ConstantOp>(DenseElementsAttr::get(
      VectorType::get(std::ssize(numbers), element), values));
}

Value Emitter::materialize(Type type, Term term) {
  return term.value ? term.value : constant(type, term);
}

template <typename IntegerOp, typename FloatOp>
Value Emitter::binary(Value lhs, Term rhs) {
  Value right = materialize(lhs.getType(), rhs);
  return isFloat(lhs) ? createOrFold<FloatOp>(lhs, right)
                      : createOrFold<IntegerOp>(lhs, right);
}

Value Emitter::add(Value lhs, Term rhs) {
  return binary<arith::AddIOp, arith::AddFOp>(lhs, rhs);
}
Value Emitter::sub(Value lhs, Term rhs) {
  return binary<arith::SubIOp, arith::SubFOp>(lhs, rhs);
}
Value Emitter::mul(Value lhs, Term rhs) {
  return binary<arith::MulIOp, arith::MulFOp>(lhs, rhs);
}
Value Emitter::div(Value lhs, Term rhs) {
  return binary<arith::DivUIOp, arith::DivFOp>(lhs, rhs);
}
Value Emitter::rem(Value lhs, Term rhs) {
  return binary<arith::RemUIOp>(lhs, rhs);
}
Value Emitter::bitAnd(Value lhs, Term rhs) {
  return binary<arith::AndIOp>(lhs, rhs);
}
Value Emitter::bitOr(Value lhs, Term rhs) {
  return binary<arith::OrIOp>(lhs, rhs);
}
Value Emitter::bitXor(Value lhs, Term rhs) {
  return binary<arith::XOrIOp>(lhs, rhs);
}
Value Emitter::shl(Value lhs, Term rhs) {
  return binary<arith::ShLIOp>(lhs, rhs);
}
Value Emitter::shr(Value lhs, Term rhs) {
  return binary<arith::ShRUIOp>(lhs, rhs);
}

Value Emitter::ceilDiv(Value lhs, int64_t divisor) {
  return div(add(lhs, divisor - 1), divisor);
}

Value Emitter::roundUp(Value lhs, int64_t multiple) {
  return mul(ceilDiv(lhs, multiple), multiple);
}

// A compare and select is one x86 instruction, where arith.minnumf is three.
Value Emitter::min(Value lhs, Term rhs) {
  Value right = materialize(lhs.getType(), rhs);
  return isFloat(lhs) ? select(lt(lhs, right), lhs, right)
                      : binary<arith::MinSIOp>(lhs, right);
}

Value Emitter::max(Value lhs, Term rhs) {
  Value right = materialize(lhs.getType(), rhs);
  return isFloat(lhs) ? select(gt(lhs, right), lhs, right)
                      : binary<arith::MaxSIOp>(lhs, right);
}

Value Emitter::compare(CmpIPredicate forIntegers, CmpFPredicate forFloats,
                       Value lhs, Term rhs) {
  Value right = materialize(lhs.getType(), rhs);
  return isFloat(lhs) ? createOrFold<arith::CmpFOp>(forFloats, lhs, right)
                      : createOrFold<arith::CmpIOp>(forIntegers, lhs, right);
}

Value Emitter::eq(Value lhs, Term rhs) {
  return compare(CmpIPredicate::eq, CmpFPredicate::OEQ, lhs, rhs);
}
Value Emitter::lt(Value lhs, Term rhs) {
  return compare(CmpIPredicate::slt, CmpFPredicate::OLT, lhs, rhs);
}
Value Emitter::le(Value lhs, Term rhs) {
  return compare(CmpIPredicate::sle, CmpFPredicate::OLE, lhs, rhs);
}
Value Emitter::gt(Value lhs, Term rhs) {
  return compare(CmpIPredicate::sgt, CmpFPredicate::OGT, lhs, rhs);
}

Value Emitter::isNaN(Value value) {
  return createOrFold<arith::CmpFOp>(CmpFPredicate::UNO, value, value);
}

Value Emitter::select(Value condition, Term ifTrue, Term ifFalse) {
  Type type = (ifTrue.value ? ifTrue.value : ifFalse.value).getType();
  Value first = materialize(type, ifTrue), second = materialize(type, ifFalse);
  return createOrFold<arith::SelectOp>(condition, first, second);
}

template <typename IndexCastOp, typename ExtendOp>
static Value resize(Emitter &b, Value value, Type element) {
  Type source = getElementTypeOrSelf(value), type = withElement(value, element);
  if (source == element)
    return value;
  if (source.isIndex() || element.isIndex())
    return b.createOrFold<IndexCastOp>(type, value);
  if (getElementBits(source) > getElementBits(element))
    return b.createOrFold<arith::TruncIOp>(type, value);
  return b.createOrFold<ExtendOp>(type, value);
}

Value Emitter::zext(Value value, Type element) {
  return resize<arith::IndexCastUIOp, arith::ExtUIOp>(*this, value, element);
}

Value Emitter::sext(Value value, Type element) {
  return resize<arith::IndexCastOp, arith::ExtSIOp>(*this, value, element);
}

Value Emitter::bitcast(Value value, Type element) {
  auto earlier = value.getDefiningOp<arith::BitcastOp>();
  if (earlier)
    value = earlier.getIn();
  if (getElementTypeOrSelf(value) == element)
    return value;
  return createOrFold<arith::BitcastOp>(withElement(value, element), value);
}

Value Emitter::reinterpret(Value vector, Type element) {
  unsigned from = getElementBits(vector.getType());
  unsigned to = getElementBits(element);
  if (from == to)
    return bitcast(vector, element);
  return make<vector::BitCastOp>(
      VectorType::get(getLength(vector) * from / to, element), vector);
}

Value Emitter::pick(Value vector, ArrayRef<int64_t> indices) {
  int64_t length = getLength(vector);
  if (llvm::equal(indices, llvm::seq(length)))
    return vector;
  Value other = llvm::is_contained(indices, length)
                    ? constant(vector.getType(), 0)
                    : vector;
  return make<vector::ShuffleOp>(vector, other, indices);
}

Value Emitter::slice(Value vector, int64_t first, int64_t count) {
  return pick(vector, llvm::to_vector(llvm::seq(first, first + count)));
}

Value Emitter::concat(ArrayRef<Value> vectors) {
  if (vectors.size() == 1)
    return vectors.front();
  size_t half = (vectors.size() + 1) / 2;
  Value low = concat(vectors.take_front(half));
  Value high = concat(vectors.drop_front(half));
  return make<vector::ShuffleOp>(
      low, high, llvm::to_vector(llvm::seq(getLength(low) + getLength(high))));
}

Value Emitter::splat(Value scalar, int64_t count) {
  return createOrFold<vector::BroadcastOp>(
      VectorType::get(count, scalar.getType()), scalar);
}

Value Emitter::extract(Value vector, int64_t position) {
  return make<vector::ExtractOp>(vector, position);
}

Value Emitter::advance(Value pointer, Term bytes) {
  Value offset = bytes.value ? bytes.value : i64(bytes.integer);
  if (matchPattern(offset, m_Zero()))
    return pointer;
  if (offset.getType().isIndex())
    offset = zext(offset, getI64Type());
  return make<LLVM::GEPOp>(pointer.getType(), getI8Type(), pointer,
                           ValueRange{offset});
}

SmallVector<Value>
Emitter::loop(Value first, Value end, Term step, ValueRange carried,
              function_ref<SmallVector<Value>(Value, ValueRange)> body) {
  auto op =
      make<scf::ForOp>(first, end, materialize(first.getType(), step), carried,
                       [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  make<scf::YieldOp>(body(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

void Emitter::loop(Value first, Value end, Term step,
                   function_ref<void(Value)> body) {
  loop(first, end, step, {}, [&](Value position, ValueRange) {
    body(position);
    return SmallVector<Value>();
  });
}

void Emitter::when(Value condition, function_ref<void()> body,
                   function_ref<void()> otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition)) {
    if (function_ref<void()> taken = *known ? body : otherwise)
      taken();
    return;
  }
  auto op = make<scf::IfOp>(condition, /*withElseRegion=*/bool(otherwise));
  InsertionGuard guard(*this);
  setInsertionPoint(op.thenYield());
  body();
  if (otherwise) {
    setInsertionPoint(op.elseYield());
    otherwise();
  }
}

Value Emitter::choose(Value condition, Type type, function_ref<Value()> ifTrue,
                      function_ref<Value()> ifFalse) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? ifTrue() : ifFalse();
  auto op = make<scf::IfOp>(type, condition, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  make<scf::YieldOp>(ifTrue());
  setInsertionPointToStart(op.elseBlock());
  make<scf::YieldOp>(ifFalse());
  return op.getResult(0);
}
