// Decides whether a tensor holds an entry for each block of a matrix.

#include "Matrices.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

bool Arrangement::holds(const Piece &piece, unsigned side) const {
  return piece.digit && piece.digit->axis == plane.axes[side];
}

bool Arrangement::isPacked() const {
  return getElementBits(element) != getElementBits(value.getType());
}

/// Takes the next dimension. Its pieces may cover only a slice of it.
LogicalResult Arrangement::addPieces(int64_t size, const Index &index) {
  int64_t dim = std::ssize(access);
  access.push_back(index);
  if (size == 1 || index.digits.empty()) {
    pieces.push_back({dim, 1, std::nullopt});
    return success();
  }
  Extent below = index.countBelowTop();
  IndexDigit top = index.digits.front();
  bool isBounded = !top.isLeading() && top.radix.isStatic();
  if (!below.isStatic() || (index.isPartial && !top.radix.isStatic()))
    return failure();
  int64_t count = size;
  if (ShapedType::isDynamic(size)) {
    if (isBounded || index.isPartial)
      return failure();
  } else {
    count = (size - index.offset) / below.factor;
    const unsigned *axis = llvm::find(plane.axes, top.axis);
    if (axis == plane.axes.end())
      return failure();
    int64_t whole = plane.sizes[axis - plane.axes.begin()], needed = count;
    if (isBounded)
      needed = top.radix.factor;
    else if (top.isLeading() && top.step.isStatic() &&
             ShapedType::isStatic(whole))
      needed = llvm::divideCeilSigned(whole, top.step.factor);
    else if (index.isPartial || size % below.factor != 0)
      return failure();
    if (needed > count)
      return failure();
    count = needed;
  }
  pieces.push_back(
      {dim, count, count == 1 ? std::nullopt : std::optional(top)});
  for (IndexDigit digit : llvm::drop_begin(index.digits))
    pieces.push_back({dim, digit.radix.factor, digit});
  return success();
}

int64_t Arrangement::countEntries(unsigned side) const {
  Extent count;
  for (const Piece &piece : pieces)
    if (holds(piece, side))
      count = count * Extent::of(piece.size);
  return count.getSize();
}

/// The digits of an axis must be all those from some step up.
LogicalResult Arrangement::findBlock(unsigned side) {
  auto own = llvm::filter_to_vector(
      pieces, [&](const Piece &piece) { return holds(piece, side); });
  if (own.empty())
    return success();
  llvm::sort(own, [](const Piece &lhs, const Piece &rhs) {
    return lhs.digit->step < rhs.digit->step;
  });
  block[side] = own.front().digit->step.getSize();
  if (block[side] < 1 || block[side] > (side == kStack ? 1 : kMaxSize))
    return failure();
  for (auto [low, high] : llvm::zip(own, llvm::drop_begin(own)))
    if (low.digit->step * low.digit->radix != high.digit->step)
      return failure();
  int64_t size = plane.sizes[side], count = countEntries(side);
  if (ShapedType::isDynamic(size) || ShapedType::isDynamic(count))
    return success(own.back().digit->isLeading());
  int64_t needed = llvm::divideCeilSigned(size, block[side]);
  if (count > needed)
    used[side] = needed;
  return success(count == needed || (count > needed && side != kStack));
}

std::optional<Layout> Arrangement::getLayout() const {
  Layout layout;
  // An axis of one entry still needs its leading digit.
  for (unsigned side : {kRow, kColumn})
    if (block[side] == BlockAttr::kWhole)
      layout.digits.push_back({side});
  for (const Piece &piece : pieces) {
    if (!piece.digit)
      continue;
    unsigned side = holds(piece, kRow) ? kRow : kColumn;
    Digit digit{side, piece.digit->step.factor / block[side], piece.size};
    if (digit.step * digit.radix == countEntries(side))
      digit.radix = Digit::kUnbounded;
    Digit *last = layout.digits.empty() ? nullptr : &layout.digits.back();
    if (last && last->axis == side && last->step == digit.step * digit.radix)
      *last = {side, digit.step, last->radix * digit.radix};
    else
      layout.digits.push_back(digit);
  }
  if (layout.whyNotStorage())
    return std::nullopt;
  // Each row of storage starts on a byte.
  Point stored =
      layout.getStorageShape({countEntries(kRow), countEntries(kColumn)});
  if (stored[kColumn] * getElementBits(element) % 8 != 0)
    return std::nullopt;
  return layout;
}

std::optional<Arrangement> Arrangement::find(const Form &form, Plane plane) {
  Arrangement found;
  found.value = form.value;
  found.element = form.getElementType();
  found.plane = plane;
  auto type = dyn_cast<RankedTensorType>(form.value.getType());
  if (!type)
    return found;
  for (auto [size, index] : llvm::zip_equal(type.getShape(), form.access))
    if (failed(found.addPieces(size, index.merge())))
      return std::nullopt;
  if (found.isPacked()) {
    found.inverted = form.field->inverted;
    // Every field of a word must be an entry.
    int64_t fields = getElementBits(type) / getElementBits(found.element);
    size_t first = found.pieces.size();
    if (!type.hasStaticShape() ||
        failed(found.addPieces(fields, form.field->position.merge())))
      return std::nullopt;
    for (const Piece &piece : llvm::drop_begin(found.pieces, first))
      fields /= piece.size;
    if (fields != 1)
      return std::nullopt;
  }
  bool isInPlane = llvm::all_of(found.pieces, [&](const Piece &piece) {
    return !piece.digit || llvm::is_contained(plane.axes, piece.digit->axis);
  });
  if (!isInPlane || failed(found.findBlock(kRow)) ||
      failed(found.findBlock(kColumn)) || failed(found.findBlock(kStack)))
    return std::nullopt;
  if (found.isPacked() && (found.isStacked() || !found.getLayout()))
    return std::nullopt;
  return found;
}

bool Arrangement::isFull() const {
  auto isFullAlong = [&](unsigned side) {
    return block[side] == 1 || plane.sizes[side] == 1;
  };
  return isFullAlong(kRow) && isFullAlong(kColumn);
}
