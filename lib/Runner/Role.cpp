#include "Role.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;
using reference::ProductSize;

static Element getElement(Value matrix) {
  return Element::get(getElementTypeOrSelf(matrix)).value_or(Element::getI32());
}

static void collectUses(Value matrix, SmallVector<OpOperand *> &uses) {
  for (OpOperand &use : matrix.getUses()) {
    Operation *user = use.getOwner();
    unsigned number = use.getOperandNumber();
    if (isa<YieldOp>(user)) {
      collectUses(user->getParentOp()->getResult(number), uses);
    } else if (isa<GroupedOp, BatchOp>(user)) {
      // A grouped op's first operand is its bounds.
      Block &body = user->getRegion(0).front();
      if (unsigned first = isa<GroupedOp>(user); number >= first)
        collectUses(body.getArgument((number - first) % body.getNumArguments()),
                    uses);
    } else if (isa<tensor::CastOp, tensor::ExtractSliceOp,
                   tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                   linalg::BroadcastOp>(user) &&
               number == 0) {
      collectUses(user->getResult(0), uses);
    } else if (!isa<tensor::DimOp>(user)) {
      uses.push_back(&use);
    }
  }
}

SmallVector<OpOperand *> run::getUses(Value matrix) {
  SmallVector<OpOperand *> uses;
  collectUses(matrix, uses);
  return uses;
}

/// A product that goes on into other ops should be near 1, as in a trained
/// layer. A larger one would drown a bias, and saturate an activation.
static double getWeightSize(MatmulOp op, ArrayRef<ProductSize> products) {
  const ProductSize *product = llvm::find_if(
      products, [&](const ProductSize &other) { return other.op == op; });
  bool goesOn = llvm::any_of(getUses(op), [](OpOperand *use) {
    return !isa<func::ReturnOp>(use->getOwner());
  });
  if (!goesOn || product == products.end() || product->length == 0)
    return 1;
  return 1 / std::sqrt(static_cast<double>(product->length));
}

/// The typical size of what the codes of a quantize should stand for.
static double getInputSize(QuantizeOp op, ArrayRef<ProductSize> products) {
  for (OpOperand *use : getUses(op))
    if (auto product = dyn_cast<MatmulOp>(use->getOwner());
        product && use == &product.getRhsMutable())
      return getWeightSize(product, products);
  return 1;
}

/// Scaled data spreads over its type, as a quantizer would have left it.
static double getTypicalCode(const Operand &operand) {
  Element element = getElement(operand.data);
  if (operand.table)
    return std::max(std::abs(*llvm::max_element(operand.table.asArrayRef())),
                    0x1p-20F);
  if (element.isInteger())
    return std::ldexp(1.0, static_cast<int>(element.bits) - 2);
  return element.bits <= 8 && !operand.scales.empty() ? element.getLargest() / 4
                                                      : 1;
}

/// `value` is the typical size of what the operand stands for.
static Role getRoleIn(const Operand &operand, Value matrix, double value = 1) {
  Element element = getElement(matrix);
  if (element.isInteger() && operand.data != matrix)
    return {Role::Unknown, element};
  // The widest level, such as a global scale, has the range to set the size.
  const Grid *widest = nullptr;
  for (const Grid &level : operand.scales)
    if (!widest ||
        getElement(level.values).bits >= getElement(widest->values).bits)
      widest = &level;
  for (const Grid &level : operand.scales)
    if (level.values == matrix)
      return {Role::Scale, element,
              &level == widest ? value / getTypicalCode(operand) : 1};
  if (operand.data != matrix)
    return {Role::Unknown, element};
  return {operand.encoding == Encoding::Ternary ? Role::Ternary : Role::Data,
          element, getTypicalCode(operand) * (widest ? 1 : value)};
}

/// Whether an epilogue wants this operand positive, and away from zero.
static bool mustBePositive(OpOperand *use) {
  Operation *user = use->getOwner();
  unsigned number = use->getOperandNumber();
  if (isa<linalg::LinalgOp>(user)) {
    Block &body = user->getRegion(0).front();
    return number < body.getNumArguments() &&
           llvm::any_of(getUses(body.getArgument(number)), mustBePositive);
  }
  if (isa<arith::ExtFOp, arith::TruncFOp>(user))
    return llvm::any_of(getUses(user->getResult(0)), mustBePositive);
  return isa<math::SqrtOp, math::RsqrtOp, math::LogOp>(user) ||
         (isa<arith::DivFOp>(user) && number == 1);
}

static bool isOneNumber(Value matrix) {
  return llvm::all_of(cast<ShapedType>(matrix.getType()).getShape(),
                      [](int64_t size) { return size == 1; });
}

static Role findRoleIn(OpOperand *use, ArrayRef<ProductSize> products) {
  Operation *user = use->getOwner();
  Value matrix = use->get();
  Element element = getElement(matrix);
  if (isa<UnpackOp>(user)) {
    Role inner = findRole(user->getResult(0), products);
    inner.kind = std::max(inner.kind, Role::Data);
    return inner;
  }
  if (auto op = dyn_cast<MatmulOp>(user)) {
    Role lhs = getRoleIn(op.getLhsOperand(), matrix);
    Role rhs =
        getRoleIn(op.getRhsOperand(), matrix, getWeightSize(op, products));
    return rhs.kind > lhs.kind ? rhs : lhs;
  }
  if (auto op = dyn_cast<DequantizeOp>(user))
    return getRoleIn(op.getQuantized(), matrix);
  if (auto op = dyn_cast<QuantizeOp>(user)) {
    double size = getInputSize(op, products);
    if (use == &op.getInputMutable())
      return {Role::Data, element, size};
    return getRoleIn(
        op.getQuantized(), matrix,
        size * op.getReciprocal().value_or(APFloat(1.0F)).convertToDouble());
  }
  if (auto op = dyn_cast<FindScaleOp>(user))
    return {op.getGlobal() == matrix ? Role::Scale : Role::Unknown, element};
  // One number near zero would wipe out all that it multiplies.
  bool isFactor = isa<linalg::LinalgOp>(user) && isOneNumber(matrix);
  return {!element.isInteger() && (isFactor || mustBePositive(use))
              ? Role::Scale
              : Role::Unknown,
          element};
}

Role run::findRole(Value argument, ArrayRef<ProductSize> products) {
  Role role{Role::Unknown, ::getElement(argument)};
  for (OpOperand *use : getUses(argument)) {
    Role other = findRoleIn(use, products);
    // A use that asks for a particular size wins over one that does not.
    if (other.kind > role.kind || (other.kind == role.kind && role.size == 1))
      role = other;
  }
  if (role.element.kind == Element::Kind::PowerOfTwo)
    role.kind = Role::Scale;
  return role;
}
