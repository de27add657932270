#include "qgemm/Schedule/Product.h"

#include "qgemm/Numerics/Numerics.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;

static int64_t getDepth(const Operand &operand) {
  return cast<ShapedType>(operand.data.getType()).getDimSize(kColumn);
}

bool qgemm::staysInBlock(BlockAttr block, Point origin, unsigned axis,
                         int64_t extent) {
  return block.isWhole(axis) ||
         (block.getSize(axis) % extent == 0 && origin[axis] % extent == 0);
}

static std::pair<int64_t, int64_t> getValueRange(const Operand &operand) {
  auto [low, high] =
      getIntegerRange(operand.getElementType(), operand.encoding);
  return {low - operand.constantZero, high - operand.constantZero};
}

int64_t Product::getLongestExactDepth() const {
  int64_t largestTerm = 1;
  for (const Operand *side : {&lhs, &rhs}) {
    if (!side->getElementType().isInteger() || side->zeros ||
        !llvm::all_of(side->scales, isConstantAlongK))
      return 0;
    auto [low, high] = getValueRange(*side);
    largestTerm *= std::max(-low, high);
  }
  return INT32_MAX / largestTerm;
}

bool Product::isInteger() const {
  // A dynamic size is negative here, and is checked on each call.
  int64_t longest = getLongestExactDepth();
  return longest > 0 && std::max(getDepth(lhs), getDepth(rhs)) <= longest;
}

bool Product::isBytes() const {
  return isInteger() && lhs.getElementType().isInteger(8) &&
         lhs.encoding == Encoding::Signed && lhs.constantZero == 0;
}

int64_t Product::getRhsOffset() const { return -getValueRange(rhs).first; }

int64_t Product::getLargestRhsByte() const {
  return getValueRange(rhs).second + getRhsOffset();
}

int64_t Product::getDepthOfConstantScales(int64_t depth) const {
  for (const Operand *side : {&lhs, &rhs})
    for (const Grid &scale : side->scales)
      if (!isConstantAlongK(scale))
        depth = std::gcd(
            depth, std::gcd(scale.block.getColumns(), side->origin[kColumn]));
  return depth;
}

std::string Product::str() const {
  std::string text;
  llvm::raw_string_ostream(text)
      << lhs.getElementType() << " x " << rhs.getElementType();
  return text;
}
