#include "Estimate.h"

#include "../Interpreter/Ops.h"

#include <bit>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

namespace {
enum Part : uint8_t { kLow, kHigh, kSpecials };
enum Special : uint8_t { kNan = 1, kInfinity = 2 };
} // namespace

llvm::Expected<Bounds> Bounds::allocate(Point shape, int64_t layers) {
  Bounds bounds;
  for (Element element : {Element::getF32(), Element::getF32(),
                          Element{Element::Kind::Integer, 8}}) {
    llvm::Expected<Matrix> part = Matrix::allocate(element, shape, layers);
    if (!part)
      return part.takeError();
    bounds.parts.push_back(std::move(*part));
  }
  return bounds;
}

Bounds Bounds::exactly(const Matrix &matrix, Encoding encoding) {
  Bounds bounds;
  bounds.parts.push_back(matrix);
  bounds.encoding = encoding;
  return bounds;
}

Interval Bounds::get(int64_t row, int64_t column) const {
  if (isExact())
    return Interval::of(parts.front().getValue(row, column, encoding));
  Code specials = parts[kSpecials].getCode(row, column);
  return {std::bit_cast<float>(parts[kLow].getCode(row, column)),
          std::bit_cast<float>(parts[kHigh].getCode(row, column)),
          (specials & kNan) != 0, (specials & kInfinity) != 0};
}

void Bounds::set(int64_t row, int64_t column, const Interval &interval) const {
  auto encode = [](double end) {
    return std::bit_cast<Code>(static_cast<float>(end));
  };
  parts[kLow].setCode(row, column, encode(interval.low));
  parts[kHigh].setCode(row, column, encode(interval.high));
  parts[kSpecials].setCode(row, column,
                           (interval.mayBeNan ? kNan : 0) |
                               (interval.mayBeInfinite ? kInfinity : 0));
}

Bounds Bounds::getLayer(int64_t number) const {
  Bounds bounds = *this;
  for (Matrix &part : bounds.parts)
    part = part.getLayer(number);
  return bounds;
}

void Bounds::copyFrom(const Bounds &source) const {
  forEachElement(getShape(), [&](int64_t row, int64_t column) {
    set(row, column, source.get(row, column));
  });
}

Bounds Bounds::through(const Window &window, Point shape) const {
  Bounds bounds = *this;
  for (Matrix &part : bounds.parts)
    part = part.through(window, shape);
  return bounds;
}

void Bounds::unpackFrom(const Layout &layout, const Bounds &storage) const {
  for (auto [part, stored] : llvm::zip_equal(parts, storage.parts))
    unpack(layout, stored, part);
}

bool OperandBounds::isExact() const {
  return data.isExact() && llvm::all_of(scales, std::mem_fn(&Bounds::isExact));
}

Interval OperandBounds::getScale(const Clause &clause, int64_t row,
                                 int64_t column) const {
  Interval product = Interval::of(1);
  for (auto [level, grid] : llvm::zip_equal(scales, clause.scales)) {
    Point block = clause.findBlock(grid.block, row, column);
    product = mapIntervals(product, level.get(block[kRow], block[kColumn]),
                           std::multiplies())
                  .roundTo(Element::getF32());
  }
  return product;
}
