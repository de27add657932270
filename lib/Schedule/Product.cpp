#include "qgemm/Schedule/Product.h"

#include "qgemm/Numerics/Numerics.h"
#include "qgemm/Schedule/SubBlocks.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;

static int64_t getK(const Operand &operand) {
  return cast<ShapedType>(operand.data.getType()).getDimSize(kColumn);
}

bool qgemm::staysInBlock(BlockAttr block, Point origin, unsigned axis,
                         int64_t extent) {
  return block.isWhole(axis) ||
         (block.getSize(axis) % extent == 0 && origin[axis] % extent == 0);
}

/// The largest divisor of `k` within whose steps `grid` does not change.
static int64_t getConstantK(const Grid &grid, Point origin, int64_t k) {
  if (isConstantAlongK(grid))
    return k;
  return std::gcd(k, std::gcd(grid.block.getColumns(), origin[kColumn]));
}

static std::pair<int64_t, int64_t> getValueRange(const Operand &operand) {
  Type element = operand.getElementType();
  if (auto type = dyn_cast<FloatType>(element)) {
    int64_t largest =
        getIntegerFactor(type) *
        std::lround(
            APFloat::getLargest(type.getFloatSemantics()).convertToFloat());
    return {-largest, largest};
  }
  auto [low, high] = getCodeRange(operand);
  return {low - operand.constantZero, high - operand.constantZero};
}

int64_t Product::getMaxExactK() const {
  int64_t largestTerm = 1;
  for (const Operand *side : {&lhs, &rhs}) {
    if (!side->getElementType().isInteger() || !side->isScaledData() ||
        side->zeros || !llvm::all_of(side->scales, isConstantAlongK))
      return 0;
    auto [low, high] = getValueRange(*side);
    largestTerm *= std::max(-low, high);
  }
  return INT32_MAX / largestTerm;
}

bool Product::isInteger() const {
  // A dynamic size is negative here, and is checked on each call.
  int64_t longest = getMaxExactK();
  return longest > 0 && std::max(getK(lhs), getK(rhs)) <= longest;
}

static bool holdsBytes(ArrayRef<float> table) {
  return llvm::all_of(table, [](float entry) {
    return entry == std::round(entry) && entry >= INT8_MIN && entry <= INT8_MAX;
  });
}

bool Product::isBytes() const {
  // Shorter sums would spend more on their scales than on their products.
  constexpr int64_t kShortestRun = 16;
  if (!lhs.getElementType().isInteger(8) || lhs.encoding != Encoding::Signed ||
      lhs.constantZero != 0 || lhs.zeros || !lhs.isScaledData() ||
      (rhs.table && !holdsBytes(rhs.table)) ||
      !isa<IntegerType, Float4E2M1FNType>(rhs.getElementType()))
    return false;
  return getMaxExactK() > 0 ? isInteger() : getByteRun() >= kShortestRun;
}

int64_t Product::getByteRun() const {
  // The sum of a run is then exact in f32.
  constexpr int64_t kLongestRun = 128;
  if (isInteger())
    return BlockAttr::kWhole;
  if (std::optional<SubBlocks> subBlocks = SubBlocks::of(*this))
    return subBlocks->step;
  int64_t run = getConstantScaleK(kLongestRun);
  for (const Grid &level : rhs.minimums)
    run = getConstantK(level, rhs.origin, run);
  return rhs.zeros ? getConstantK(*rhs.zeros, rhs.origin, run) : run;
}

int64_t Product::getRhsOffset() const { return -getValueRange(rhs).first; }

int64_t Product::getLargestRhsByte() const {
  return getValueRange(rhs).second + getRhsOffset();
}

int64_t Product::getConstantScaleK(int64_t k) const {
  for (const Operand *side : {&lhs, &rhs})
    for (const Grid &scale : side->scales)
      k = getConstantK(scale, side->origin, k);
  return k;
}

std::string Product::str() const {
  std::string text;
  llvm::raw_string_ostream(text)
      << lhs.getElementType() << " x " << rhs.getElementType();
  return text;
}
