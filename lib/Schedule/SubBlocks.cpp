#include "qgemm/Schedule/SubBlocks.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;

bool qgemm::isIntegerLevel(const Grid &level) {
  return getElementTypeOrSelf(level.values).isInteger();
}

std::optional<SubBlocks> SubBlocks::of(const Product &product) {
  // So many products of bytes, times bytes, add up within 32 bits.
  constexpr int64_t kLongestStep = 256, kShortestLength = 16;
  const Operand &rhs = product.rhs;
  int64_t depth = cast<ShapedType>(rhs.data.getType()).getDimSize(kColumn);
  if (rhs.zeros || rhs.origin[kColumn] != 0 || ShapedType::isDynamic(depth) ||
      llvm::count_if(rhs.scales, isIntegerLevel) != 1 ||
      llvm::count_if(rhs.minimums, isIntegerLevel) != !rhs.minimums.empty())
    return std::nullopt;

  BlockAttr block = llvm::find_if(rhs.scales, isIntegerLevel)->block;
  // The last step may end a little past K, where loads give zeros.
  constexpr int64_t kPadding = 64;
  int64_t step = Product{product.lhs, product.lhs}.getConstantScaleK(std::gcd(
      llvm::divideCeilSigned(depth, kPadding) * kPadding, kLongestStep));
  for (const Grid &level : llvm::concat<const Grid>(rhs.scales, rhs.minimums)) {
    if (!isIntegerLevel(level))
      step = std::gcd(step, level.block.getColumns());
    else if (level.block != block)
      return std::nullopt;
  }
  int64_t length = block.getColumns();
  if (block.getRows() != 1 || length < kShortestLength || length >= step ||
      step % length != 0)
    return std::nullopt;
  return SubBlocks{length, step};
}
