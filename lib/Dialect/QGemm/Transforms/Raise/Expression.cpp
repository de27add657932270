#include "Expression.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

std::optional<int64_t> Assignment::evaluate(const Index &index, int64_t size) {
  Extent below = index.countBelowTop();
  if (size < 1 || !below.isStatic())
    return std::nullopt;
  int64_t value = 0;
  for (IndexDigit digit : index.digits) {
    if (digit.isLeading())
      digit.radix = {llvm::divideCeilSigned(size - index.offset, below.factor)};
    if (!digit.radix.isStatic() || !llvm::isPowerOf2_64(digit.radix.factor))
      return std::nullopt;
    for (int64_t weight = digit.radix.factor / 2; weight > 0; weight /= 2) {
      IndexDigit binary{digit.axis, digit.step * Extent{weight}, {2}};
      size_t number = llvm::find(digits, binary) - digits.begin();
      if (number == kMaxDigits)
        return std::nullopt;
      if (number == digits.size())
        digits.push_back(binary);
      value = 2 * value + ((values >> number) & 1);
    }
  }
  value += index.offset;
  return value < size ? std::optional(value) : std::nullopt;
}

std::optional<Index> Assignment::fixQuotient(Index index, int64_t size,
                                             int64_t part) {
  std::optional<Index> remainder = takeRemainder(index, part);
  std::optional<int64_t> quotient =
      remainder ? evaluate(index, size / part) : std::nullopt;
  if (!quotient)
    return std::nullopt;
  remainder->offset += *quotient * part;
  return remainder;
}

std::optional<uint64_t> Expression::evaluate(uint64_t word) const {
  SmallVector<uint64_t, 32> values;
  for (const Node &node : ArrayRef(nodes).take_front(result + 1)) {
    SmallVector<uint64_t, 3> operands;
    for (size_t operand : node.operands)
      operands.push_back(values[operand]);
    std::optional<uint64_t> value =
        node.function ? node.function(operands) : node.constant.value_or(word);
    if (!value)
      return std::nullopt;
    values.push_back(*value);
  }
  return values.back();
}

/// The bits of operand `number` that the bits `wanted` of the result depend on.
/// `other` is the other operand, if that is a constant.
static uint64_t demand(Operation *op, unsigned number, uint64_t wanted,
                       std::optional<uint64_t> other) {
  using namespace arith;
  unsigned bits = getScalarBits(op->getOperand(0).getType());
  uint64_t all = llvm::maskTrailingOnes<uint64_t>(bits),
           sign = all ^ (all >> 1);
  bool shifts = number == 0 && other && *other < bits;
  if (isa<AndIOp>(op))
    return wanted & other.value_or(all);
  if (isa<OrIOp, XOrIOp, TruncIOp, ExtUIOp, BitcastOp>(op))
    return wanted & all;
  if (isa<ExtSIOp>(op))
    return (wanted & all) | (wanted > all ? sign : 0);
  if (isa<ShLIOp>(op) && shifts)
    return wanted >> *other;
  if (isa<ShRUIOp, ShRSIOp>(op) && shifts)
    return ((wanted << *other) & all) |
           (isa<ShRSIOp>(op) && wanted > (all >> *other) ? sign : 0);
  return ~uint64_t{0};
}

uint64_t Expression::findDemandedBits() const {
  SmallVector<uint64_t> demanded(nodes.size());
  demanded[result] = ~uint64_t{0};
  uint64_t ofSource = 0;
  for (size_t i = result + 1; i-- > 0;) {
    const Node &node = nodes[i];
    uint64_t wanted = demanded[i] & llvm::maskTrailingOnes<uint64_t>(
                                        getScalarBits(node.value.getType()));
    if (node.constant || wanted == 0)
      continue;
    if (!node.function)
      ofSource |= wanted;
    for (auto [number, operand] : llvm::enumerate(node.operands))
      demanded[operand] |= demand(
          node.value.getDefiningOp(), number, wanted,
          node.operands.size() == 2 ? nodes[node.operands[1 - number]].constant
                                    : std::nullopt);
  }
  return ofSource;
}
