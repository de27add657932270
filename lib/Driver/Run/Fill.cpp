#include "Fill.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/xxhash.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;
using reference::Code;

namespace {
/// What an argument's elements mean, once they are unpacked.
struct Role {
  enum Kind : uint8_t { Unknown, Data, Ternary, Scale };

  Kind kind;
  Element element;
  /// The typical magnitude.
  double size = 1;
};
} // namespace

static Element getElement(Value matrix) {
  return *Element::get(getElementTypeOrSelf(matrix));
}

/// Scaled data spreads over its type, as a quantizer would have left it.
static double getTypicalCode(const Operand &operand) {
  Element element = getElement(operand.data);
  if (element.isInteger())
    return std::ldexp(1.0, static_cast<int>(element.bits) - 2);
  return element.bits <= 8 && !operand.scales.empty() ? element.getLargest() / 4
                                                      : 1;
}

/// `value` is the typical size of what the operand stands for.
static Role getRoleIn(const Operand &operand, Value matrix, double value = 1) {
  Element element = getElement(matrix);
  for (const Grid &level : operand.scales)
    if (level.values == matrix)
      return {Role::Scale, element,
              &level == &operand.scales.back() ? value / getTypicalCode(operand)
                                               : 1};
  if (operand.data != matrix)
    return {Role::Unknown, element};
  return {operand.encoding == Encoding::Ternary ? Role::Ternary : Role::Data,
          element, getTypicalCode(operand)};
}

static Role findRole(Value matrix) {
  Role role{Role::Unknown, getElement(matrix)};
  // A role later in the list of kinds allows fewer values.
  auto consider = [&](const Role &other) {
    if (other.kind > role.kind)
      role = other;
  };
  for (Operation *user : matrix.getUsers()) {
    if (isa<UnpackOp, tensor::CastOp>(user)) {
      Role inner = findRole(user->getResult(0));
      inner.kind = std::max(inner.kind, Role::Data);
      consider(inner);
    } else if (auto op = dyn_cast<MatmulOp>(user)) {
      consider(getRoleIn(op.getLhsOperand(), matrix));
      consider(getRoleIn(op.getRhsOperand(), matrix));
    } else if (auto op = dyn_cast<DequantizeOp>(user)) {
      consider(getRoleIn(op.getQuantized(), matrix));
    } else if (auto op = dyn_cast<QuantizeOp>(user)) {
      consider(getRoleIn(
          op.getQuantized(), matrix,
          op.getReciprocal().value_or(APFloat(1.0F)).convertToDouble()));
    } else if (auto op = dyn_cast<FindScaleOp>(user);
               op && op.getGlobal() == matrix) {
      consider({Role::Scale, role.element});
    }
  }
  if (role.element.kind == Element::Kind::PowerOfTwo)
    role.kind = Role::Scale;
  return role;
}

/// SplitMix64's finalizer, which makes a counter look random.
static uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// Bell-shaped, with mean 0 and variance 1: a sum of three uniform numbers.
static double drawBell(uint64_t random) {
  double sum = 0;
  for (int part = 0; part < 3; ++part, random >>= 21)
    sum += (static_cast<double>(random & 0x1FFFFF) * 0x1p-20) - 1;
  return sum;
}

/// From 1/4 up to 4.
static double drawFactor(uint64_t random) {
  double fraction = static_cast<double>(random >> 11) * 0x1p-53;
  return (1 + fraction) * (1 << (random % 4)) / 4;
}

/// One element of the argument. Where that is a byte of narrower elements, any
/// layout puts an i2 on an even bit, and every other narrow code is a number.
static Code drawCode(const Role &role, uint64_t random) {
  const Element &element = role.element;
  if (role.kind == Role::Scale)
    return element.saturate(
        std::max(role.size * drawFactor(random), element.getSmallest()));
  if (role.kind == Role::Ternary) {
    Code byte = 0;
    for (int slot = 0; slot < 4; ++slot, random /= 3)
      byte = (byte << 2) | (1 + (random % 3));
    return byte;
  }
  if (element.isInteger() || element.bits < 8)
    return random & 0xFF;
  return element.saturate(role.size * drawBell(random));
}

void run::fill(const Matrix &matrix, Value argument, StringRef name,
               uint64_t seed) {
  constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  Role role = findRole(argument);
  uint64_t stream = scramble(seed + llvm::xxh3_64bits(name));
  reference::forEachElement(
      matrix.getShape(), [&](int64_t row, int64_t column) {
        // A row keeps its values when the matrix grows.
        uint64_t counter = (row * kMaxSize) + column;
        matrix.setCode(row, column,
                       drawCode(role, scramble(stream + (counter * kStep))));
      });
}
