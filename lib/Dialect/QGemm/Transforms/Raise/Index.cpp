#include "Index.h"

#include "mlir/IR/AffineMap.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

Extent Extent::operator*(Extent other) const {
  // No size that is raised comes near the cap.
  auto product = static_cast<int64_t>(std::min<uint64_t>(
      llvm::SaturatingMultiply<uint64_t>(factor, other.factor), INT64_MAX));
  return {product, product == 0 ? 0 : dynamicSizes + other.dynamicSizes};
}

Index Index::merge() const {
  Index merged{{}, offset, isPartial};
  for (IndexDigit digit : digits) {
    IndexDigit *last = merged.digits.empty() ? nullptr : &merged.digits.back();
    if (last && last->axis == digit.axis &&
        last->step == digit.step * digit.radix)
      *last = {digit.axis, digit.step, last->radix * digit.radix};
    else
      merged.digits.push_back(digit);
  }
  return merged;
}

Extent Index::countBelowTop() const {
  Extent count;
  for (size_t i = 1; i < digits.size(); ++i)
    count = count * digits[i].radix;
  return count;
}

bool raising::isSame(const Access &first, const Access &second) {
  return llvm::equal(first, second, [](const Index &a, const Index &b) {
    return a.merge().digits == b.merge().digits && a.offset == b.offset;
  });
}

std::optional<Index> raising::takeRemainder(Index &index, int64_t size) {
  if (size < 1 || size > INT32_MAX)
    return std::nullopt;
  index = index.merge();
  Index remainder{{}, index.offset % size, index.isPartial};
  index.offset /= size;
  if (!index.digits.empty()) {
    Extent span = index.digits.front().radix * index.countBelowTop();
    if (span.isStatic() && span.factor != 0 &&
        span.factor <= size - remainder.offset) {
      std::swap(remainder.digits, index.digits);
      return remainder;
    }
    // It would carry into the quotient.
    if (remainder.offset != 0)
      return std::nullopt;
  }
  while (size > 1 && !index.digits.empty()) {
    IndexDigit &last = index.digits.back();
    if (!last.isLeading() && last.radix.isStatic() &&
        size % last.radix.factor == 0) {
      size /= last.radix.factor;
      remainder.digits.insert(remainder.digits.begin(),
                              index.digits.pop_back_val());
      continue;
    }
    if (last.radix.factor % size != 0)
      return std::nullopt;
    remainder.digits.insert(remainder.digits.begin(),
                            {last.axis, last.step, {size}});
    last.step = last.step * Extent{size};
    last.radix.factor /= size;
    break;
  }
  return remainder;
}

/// The same for the last size of `shape`, which is dynamic. Only one digit that
/// runs over all of `shape` can be cut at a place that is not known.
static std::optional<Index> takeDynamicRemainder(Index &index,
                                                 ArrayRef<int64_t> shape) {
  index = index.merge();
  if (index.digits.size() != 1 || index.offset != 0 || index.isPartial)
    return std::nullopt;
  IndexDigit &digit = index.digits.front();
  Extent whole, size = Extent::of(shape.back());
  for (int64_t each : shape)
    whole = whole * Extent::of(each);
  if (!digit.isLeading() && digit.radix != whole)
    return std::nullopt;
  Index remainder{{{digit.axis, digit.step, size}}};
  digit.step = digit.step * size;
  if (!digit.isLeading())
    --digit.radix.dynamicSizes;
  return remainder;
}

/// Appends the index of a dimension of `size` as the faster digits of `whole`.
static LogicalResult append(Index &whole, Index index, int64_t size) {
  bool isDynamic = ShapedType::isDynamic(size);
  if (isDynamic ? whole.offset != 0 || index.isPartial
                : llvm::MulOverflow(whole.offset, size, whole.offset))
    return failure();
  whole.isPartial |= index.isPartial || whole.digits.empty();
  if (whole.digits.empty()) {
    whole.digits = index.digits;
    return success(
        !llvm::AddOverflow(whole.offset, index.offset, whole.offset));
  }
  // Digits have no gaps between them, so these must count up to the size.
  if (index.digits.empty() || index.offset != 0)
    return failure();
  Extent below = index.countBelowTop();
  IndexDigit &top = index.digits.front();
  if (top.isLeading() && !isDynamic && below.isStatic())
    top.radix = {size / below.factor};
  if (top.isLeading() || (top.radix * below).getSize() != size)
    return failure();
  whole.digits.append(index.digits);
  return success();
}

std::optional<Access> raising::reshape(ArrayRef<Index> access,
                                       ArrayRef<int64_t> from,
                                       ArrayRef<int64_t> to) {
  std::optional<Index> whole;
  for (auto [index, size] : llvm::zip_equal(access, from)) {
    if (size == 1)
      continue;
    if (!whole)
      whole = index;
    else if (failed(append(*whole, index, size)))
      return std::nullopt;
  }
  Access result(to.size());
  if (!whole || to.empty())
    return result;
  size_t first = 0;
  while (first + 1 < to.size() && to[first] == 1)
    ++first;
  for (size_t dim = to.size() - 1; dim > first; --dim) {
    std::optional<Index> index =
        ShapedType::isDynamic(to[dim])
            ? takeDynamicRemainder(*whole, to.take_front(dim + 1))
            : takeRemainder(*whole, to[dim]);
    if (!index)
      return std::nullopt;
    result[dim] = std::move(*index);
  }
  result[first] = std::move(*whole);
  return result;
}

static std::optional<Index> evaluate(AffineExpr expr, const Access &loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return loops[loop.getPosition()];
  if (expr == 0)
    return Index();
  bool isMod = expr.getKind() == AffineExprKind::Mod;
  if (!isMod && expr.getKind() != AffineExprKind::FloorDiv)
    return std::nullopt;
  auto division = cast<AffineBinaryOpExpr>(expr);
  auto divisor = dyn_cast<AffineConstantExpr>(division.getRHS());
  std::optional<Index> index = evaluate(division.getLHS(), loops), remainder;
  // A dynamic radix is the size of a dimension, which this no longer spans.
  if (!index || !divisor || llvm::any_of(index->digits, [](IndexDigit digit) {
        return !digit.radix.isStatic();
      }))
    return std::nullopt;
  remainder = takeRemainder(*index, divisor.getValue());
  return isMod || !remainder ? remainder : index;
}

std::optional<Access> raising::applyMap(AffineMap map, const Access &loops) {
  Access access;
  for (AffineExpr expr : map.getResults()) {
    std::optional<Index> index = evaluate(expr, loops);
    if (!index)
      return std::nullopt;
    access.push_back(std::move(*index));
  }
  return access;
}
