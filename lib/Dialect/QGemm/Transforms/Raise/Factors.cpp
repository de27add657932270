#include "Factors.h"

#include "BitFields.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Emitter.h"
#include "qgemm/Support/Scalars.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// Products nest no deeper, so that repeated squaring costs nothing.
static constexpr int kMaxDepth = 5;
/// How many ops away narrow data makes a near miss.
static constexpr size_t kMaxSearch = 32;

bool raising::isNarrow(Type element) {
  return isDataType(element) && getElementBits(element) <= 8;
}

bool raising::isWide(Type element) {
  return isa<Float32Type, Float16Type, BFloat16Type>(element);
}

const Form *Trail::findEarliest(function_ref<bool(Type)> accepts) const {
  for (const Form &form : llvm::reverse(forms))
    if (accepts(form.getElementType()))
      return &form;
  return nullptr;
}

static std::optional<Form> undoCast(const Form &form, bool dropsRoundings) {
  Operation *op = form.value.getDefiningOp();
  if (isa_and_present<arith::ExtUIOp, arith::UIToFPOp>(op))
    return Form{getOperand(form, 0), Encoding::Unsigned};
  bool passes = isa_and_present<arith::ExtFOp, arith::SIToFPOp>(op) ||
                (isa_and_present<arith::ExtSIOp>(op) &&
                 form.encoding == Encoding::Signed) ||
                // Rounding to a narrow type is quantizing, and that must stay.
                (isa_and_present<arith::TruncFOp>(op) && dropsRoundings &&
                 getElementBits(form.value.getType()) >= 16);
  return passes ? std::optional(Form{getOperand(form, 0)}) : std::nullopt;
}

static std::optional<double> getConstant(const Form &form) {
  Attribute attribute;
  if (!matchPattern(form.value, m_Constant(&attribute)) ||
      form.encoding == Encoding::Ternary)
    return std::nullopt;
  // Unlike a dense attribute, a resource does not say that it is a splat.
  std::optional<ConstantData> data = ConstantData::read(attribute);
  auto elements = dyn_cast<ElementsAttr>(attribute);
  if (!data || (elements && elements.empty()) ||
      (elements && !isa<SplatElementsAttr>(attribute) &&
       llvm::any_of(llvm::seq(elements.getNumElements()),
                    [&](int64_t i) { return (*data)[i] != (*data)[0]; })))
    return std::nullopt;
  APInt code(getScalarBits(form.value.getType()), (*data)[0]);
  if (auto real = dyn_cast<FloatType>(form.getElementType()))
    return FloatAttr::getValueAsDouble(APFloat(real.getFloatSemantics(), code));
  return code.roundToDouble(form.encoding == Encoding::Signed);
}

/// Whether factorize() takes it apart.
static bool isFactored(Operation *op) {
  return isa<arith::SubFOp, arith::AddFOp, arith::MulFOp, arith::DivFOp>(op) ||
         (isa<arith::SubIOp, arith::AddIOp>(op) &&
          getScalarBits(op->getResult(0).getType()) >= 16);
}

Trail raising::follow(const Place &place, bool dropsRoundings,
                      Encoding encoding, Value root) {
  Trail trail;
  for (std::optional<Form> form = Form{place, encoding}; form;) {
    trail.end = *form;
    if (!isInLoopBody(form->value))
      trail.forms.push_back(*form);
    if (form->value == root)
      return trail;
    if (std::optional<Place> source = undoMove(*form))
      form = Form{*source, form->encoding};
    else
      form = undoCast(*form, dropsRoundings);
  }
  trail.constant = getConstant(trail.end);
  if (Operation *op = trail.end.value.getDefiningOp(); op && !isFactored(op))
    if (std::optional<Form> packed = findBitField(trail.end))
      trail.forms.push_back(*packed);
  return trail;
}

static bool reachesNarrow(const Trail &trail) {
  return trail.findEarliest(isNarrow) != nullptr;
}

static std::optional<Trail> followGrid(const Grid &grid, Access access,
                                       Encoding encoding) {
  for (unsigned axis : {kRow, kColumn})
    if (grid.block.isWhole(axis))
      access[axis] = {};
    else if (!takeRemainder(access[axis], grid.block.getSize(axis)))
      return std::nullopt;
  return follow({grid.values, access}, true, encoding);
}

static Factors readClause(const Operand &operand, const Access &access) {
  auto isInteger = [](const Grid &level) {
    return getElementTypeOrSelf(level.values).isInteger();
  };
  if (operand.origin != Point{0, 0} || !operand.isScaledData() ||
      llvm::any_of(operand.scales, isInteger))
    return {};
  Factor data{follow({operand.data, access}, true, operand.encoding)};
  if (operand.constantZero != 0)
    data.zero = Trail{.constant = static_cast<double>(operand.constantZero)};
  if (operand.zeros) {
    data.zero = followGrid(*operand.zeros, access, operand.encoding);
    if (!data.zero)
      return {};
  }
  Factors factors = {data};
  for (const Grid &level : operand.scales) {
    std::optional<Trail> scale = followGrid(level, access, Encoding::Signed);
    if (!scale)
      return {};
    factors.push_back({*scale});
  }
  return factors;
}

/// Whether both are codes of up to 4 bits that are read alike.
static bool areNibbles(const Trail &first, const Trail &second) {
  auto isNibble = [](const Form *form) {
    return form && getElementBits(form->getElementType()) <= 4 &&
           (!form->field || form->field->zero == 0);
  };
  const Form *a = first.findEarliest(isNarrow);
  const Form *b = second.findEarliest(isNarrow);
  return isNibble(a) && isNibble(b) && a->encoding == b->encoding;
}

static Factors readDifference(const Form &result) {
  if (result.encoding != Encoding::Signed)
    return {};
  Factor factor{follow(getOperand(result, 0), true),
                follow(getOperand(result, 1), true)};
  // The difference must not wrap, or be rounded.
  Type type = getElementTypeOrSelf(result.value);
  if (getScalarBits(type) < 16 &&
      !(type.isInteger(8) && areNibbles(factor.values, *factor.zero)))
    return {};
  if (isa<arith::AddFOp, arith::AddIOp>(result.value.getDefiningOp())) {
    if (!factor.zero->constant)
      return {};
    factor.zero = Trail{.constant = -*factor.zero->constant};
  }
  return reachesNarrow(factor.values) ? Factors{factor} : Factors();
}

static Factors split(const Place &place, Value root, int depth);

static Factors readProduct(const Form &result, Value root, int depth) {
  Operation *op = result.value.getDefiningOp();
  // Scales of any other type would first be cut to a power of two.
  if (auto scaling = dyn_cast<arith::ScalingExtFOp>(op);
      scaling &&
      !isa<Float8E8M0FNUType>(getElementTypeOrSelf(scaling.getScale())))
    return {};
  Factors factors = split(getOperand(result, 0), root, depth + 1);
  if (isa<arith::DivFOp>(op))
    factors.push_back(
        {.values = follow(getOperand(result, 1), true), .divides = true});
  else
    factors.append(split(getOperand(result, 1), root, depth + 1));
  return factors;
}

static Factors split(const Place &place, Value root, int depth) {
  Trail trail = follow(place, true, Encoding::Signed, root);
  const Form &end = trail.end;
  Operation *op = end.value.getDefiningOp();
  Factors parts;
  const Form *narrow = trail.findEarliest(isNarrow);
  if (depth > kMaxDepth || !op || end.value == root ||
      (narrow && (narrow->field || !isa<arith::SubIOp>(op))))
    return {{trail}};
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    parts = readClause(dequantize.getQuantized(), end.access);
  else if (isa<arith::SubFOp, arith::SubIOp, arith::AddFOp, arith::AddIOp>(op))
    parts = readDifference(end);
  else if (isa<arith::MulFOp, arith::DivFOp, arith::ScalingExtFOp>(op))
    parts = readProduct(end, root, depth);

  bool isWorthIt = llvm::any_of(parts, [&](const Factor &part) {
    return reachesNarrow(part.values) || part.values.end.value == root ||
           trail.forms.empty();
  });
  return isWorthIt ? parts : Factors{{trail}};
}

Factors raising::factorize(const Place &place, Value root) {
  return split(place, root, 0);
}

Operation *raising::getSource(Value value) {
  return isa<BlockArgument>(value) && isInLoopBody(value)
             ? value.getParentRegion()->getParentOp()
             : value.getDefiningOp();
}

/// Whether one of the last few ops before `start` reads narrow data, with no
/// reduction in between.
static bool followsNarrowData(Operation *start) {
  llvm::SetVector<Operation *> ops;
  ops.insert(start);
  for (size_t i = 0; i < std::min(ops.size(), kMaxSearch); ++i) {
    auto loops = dyn_cast<linalg::LinalgOp>(ops[i]);
    if (isa<MatmulOp>(ops[i]) || (loops && loops.getNumReductionLoops() != 0))
      continue;
    for (Value operand : ops[i]->getOperands()) {
      if (isNarrow(getElementTypeOrSelf(operand)))
        return true;
      if (Operation *source = getSource(operand);
          source && source->getNumOperands() != 0 &&
          !operand.getType().isIndex())
        ops.insert(source);
    }
  }
  return false;
}

static Operation *findObstacleAt(const Form &end, int depth) {
  Operation *op = getSource(end.value);
  if (!op || !followsNarrowData(op))
    return nullptr;
  // These could be followed, if their operands could.
  if (isa<arith::MulFOp, arith::DivFOp, arith::SubFOp, arith::SubIOp>(op) &&
      depth < kMaxDepth)
    if (Trail trail = follow(getOperand(end, 0), true); !reachesNarrow(trail))
      if (Operation *earlier = findObstacleAt(trail.end, depth + 1))
        return earlier;
  return op;
}

Operation *raising::findObstacle(const Factors &factors) {
  for (const Factor &factor : factors)
    if (Operation *op = findObstacleAt(factor.values.end, 0))
      return op;
  return nullptr;
}
