#include "Expression.h"

#include "Graph.h"
#include "Messages.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

using Kind = Step::Kind;

static std::optional<Kind> getKind(Operation *op) {
  auto is = [](Kind kind) { return [=](Operation *) { return kind; }; };
  return llvm::TypeSwitch<Operation *, std::optional<Kind>>(op)
      .Case<arith::ConstantOp>(is(Kind::Constant))
      .Case<arith::ExtFOp, arith::TruncFOp>(is(Kind::Convert))
      .Case<arith::AddFOp>(is(Kind::Add))
      .Case<arith::SubFOp>(is(Kind::Subtract))
      .Case<arith::MulFOp>(is(Kind::Multiply))
      .Case([](arith::DivFOp divide) {
        return bitEnumContainsAll(divide.getFastmath(),
                                  arith::FastMathFlags::afn)
                   ? Kind::ApproximateDivide
                   : Kind::Divide;
      })
      .Case<arith::NegFOp>(is(Kind::Negate))
      .Case<arith::MaximumFOp, arith::OrIOp>(is(Kind::Maximum))
      .Case<arith::MinimumFOp, arith::AndIOp>(is(Kind::Minimum))
      .Case<arith::MaxNumFOp>(is(Kind::MaximumNumber))
      .Case<arith::MinNumFOp>(is(Kind::MinimumNumber))
      .Case<arith::CmpFOp>(is(Kind::Compare))
      .Case<arith::SelectOp>(is(Kind::Select))
      .Case<arith::XOrIOp>(is(Kind::Xor))
      .Case<math::AbsFOp>(is(Kind::Abs))
      .Case<math::SqrtOp>(is(Kind::Sqrt))
      .Case<math::RsqrtOp>(is(Kind::Rsqrt))
      .Case<math::ExpOp>(is(Kind::Exp))
      .Case<math::LogOp>(is(Kind::Log))
      .Case<math::TanhOp>(is(Kind::Tanh))
      .Case<math::ErfOp>(is(Kind::Erf))
      .Case<math::SinOp>(is(Kind::Sin))
      .Case<math::CosOp>(is(Kind::Cos))
      .Default([](Operation *) { return std::nullopt; });
}

/// Asks upstream what the predicate says of one pair in each relation.
static uint8_t getRelations(arith::CmpFPredicate predicate) {
  APFloat zero(0.0), one(1.0), nan = APFloat::getNaN(APFloat::IEEEdouble());
  auto test = [&](const APFloat &a, const APFloat &b, Relation relation) {
    return arith::applyCmpPredicate(predicate, a, b) ? relation : 0;
  };
  return test(zero, one, kLess) | test(one, one, kEqual) |
         test(one, zero, kGreater) | test(nan, one, kUnordered);
}

static llvm::Error checkType(Operation *op, Value value) {
  Type type = getElementTypeOrSelf(value);
  if (isa<Float32Type, BFloat16Type, Float16Type>(type) || type.isInteger(1))
    return llvm::Error::success();
  return fail("{0} works on {1}, but must work on f32, bf16, f16 or i1",
              describe(op), type);
}

/// Nothing unless the indices are loops, in order, or the constant 0.
static std::optional<Window> getWindow(AffineMap map) {
  Window window;
  unsigned nextLoop = 0;
  for (auto [axis, index] : llvm::enumerate(map.getResults())) {
    if (index == 0)
      continue;
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!loop || loop.getPosition() < nextLoop)
      return std::nullopt;
    nextLoop = loop.getPosition() + 1;
    window.steps[toMatrixAxis(loop.getPosition(), map.getNumDims())]
                [toMatrixAxis(axis, map.getNumResults())] = 1;
  }
  return window;
}

namespace {
class Reader {
public:
  llvm::Error readOp(Operation *op);
  llvm::Error readLinalg(linalg::LinalgOp op);

  Expression expression;

private:
  unsigned addStep(Value name, Step step);
  /// A value that no step defines is a whole tensor, or a scalar from outside.
  unsigned findStep(Value value);
  unsigned addInput(Value name, Access access);

  DenseMap<Value, unsigned> stepOf;
};
} // namespace

unsigned Reader::addStep(Value name, Step step) {
  expression.steps.push_back(std::move(step));
  return stepOf[name] = expression.steps.size() - 1;
}

unsigned Reader::addInput(Value name, Access access) {
  Step step{Kind::Input, getElement(name)};
  step.input = expression.inputs.size();
  expression.inputs.push_back(access);
  return addStep(name, std::move(step));
}

unsigned Reader::findStep(Value value) {
  if (auto found = stepOf.find(value); found != stepOf.end())
    return found->second;
  return addInput(value,
                  {value, getRank(value) == 0 ? Window() : Window::whole()});
}

llvm::Error Reader::readOp(Operation *op) {
  std::optional<Kind> kind = getKind(op);
  if (!kind)
    return fail("{0} is not an op that the reference can run", describe(op));
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (llvm::Error error = checkType(op, value))
      return error;
  if (auto narrow = dyn_cast<arith::TruncFOp>(op);
      narrow && narrow.getRoundingmode() &&
      narrow.getRoundingmode() != arith::RoundingMode::to_nearest_even)
    return fail("{0} must round to nearest even", describe(op));

  Step step{*kind, getElement(op->getResult(0))};
  for (Value operand : op->getOperands())
    step.operands.push_back(findStep(operand));
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    step.predicate = getRelations(compare.getPredicate());
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (auto number = dyn_cast<FloatAttr>(constant.getValue()))
      step.constant = number.getValueAsDouble();
    else
      step.constant = cast<BoolAttr>(constant.getValue()).getValue() ? 1 : 0;
  }
  expression.resultStep = addStep(op->getResult(0), std::move(step));
  return llvm::Error::success();
}

llvm::Error Reader::readLinalg(linalg::LinalgOp op) {
  std::string name = describe(op.getOperation());
  if (op->getNumResults() != 1)
    return fail("{0} has {1} results, but must have one", name,
                op->getNumResults());
  OpOperand *init = op.getDpsInitOperand(0);
  if (!op.getMatchingIndexingMap(init).isIdentity())
    return fail("the result of {0} is indexed by {1}, but must be in loop "
                "order",
                name, op.getMatchingIndexingMap(init));
  expression.shapedLike = init->get();

  Block *body = op.getBlock();
  for (OpOperand &operand : op->getOpOperands()) {
    if (llvm::Error error = checkType(op, operand.get()))
      return error;
    // An init that the body ignores only gives the shape.
    unsigned number = operand.getOperandNumber();
    if (&operand == init && (number >= body->getNumArguments() ||
                             body->getArgument(number).use_empty()))
      continue;
    AffineMap map = op.getMatchingIndexingMap(&operand);
    std::optional<Window> window = getWindow(map);
    if (!window)
      return fail("{0} indexes {1} by {2}, but each index must be a loop, in "
                  "order, or the constant 0",
                  name, describe(operand.get()), map);
    addInput(body->getArgument(number), {operand.get(), *window});
  }
  for (Operation &inner : body->without_terminator()) {
    if (llvm::any_of(inner.getResultTypes(), llvm::IsaPred<ShapedType>))
      return fail("{0} must work on scalars in the body of {1}",
                  describe(&inner), name);
    if (llvm::Error error = readOp(&inner))
      return error;
  }
  expression.resultStep = findStep(body->getTerminator()->getOperand(0));
  return llvm::Error::success();
}

bool Expression::isCandidate(Operation *op) {
  return isa<linalg::LinalgOp>(op) || getKind(op);
}

llvm::Expected<Expression> Expression::read(Operation *op) {
  Reader reader;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (llvm::Error error =
          structured ? reader.readLinalg(structured) : reader.readOp(op))
    return error;
  // Only the first operand of a select can be a scalar beside tensors.
  if (!structured)
    reader.expression.shapedLike = op->getOperands().back();
  return std::move(reader.expression);
}
