#include "Fill.h"

#include "qgemm/Support/Limits.h"
#include "llvm/Support/xxhash.h"

#include <bit>
#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;
using reference::Code;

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

namespace {
/// A random number for each counter.
class Stream {
public:
  Stream(StringRef name, uint64_t seed)
      : start(scramble(seed + llvm::xxh3_64bits(name))) {}

  uint64_t at(uint64_t counter) const {
    return scramble(start + (counter * 0x9E3779B97F4A7C15));
  }

private:
  uint64_t start;
};
} // namespace

void run::fill(const Matrix &matrix, const Role &role, StringRef name,
               uint64_t seed) {
  Stream stream(name, seed);
  for (int64_t number : llvm::seq(matrix.isEmpty() ? 0 : matrix.getLayers())) {
    Matrix layer = matrix.getLayer(number);
    reference::forEachElement(
        layer.getShape(), [&](int64_t row, int64_t column) {
          // A row keeps its values when the matrix grows.
          uint64_t counter =
              (((number * layer.getRows()) + row) * kMaxSize) + column;
          layer.setCode(row, column, drawCode(role, stream.at(counter)));
        });
  }
}

void run::fillTensor(const QGemmTensor &tensor, Value argument, StringRef name,
                     uint64_t seed) {
  auto type = cast<ShapedType>(argument.getType());
  ArrayRef<int64_t> shape(tensor.shape, type.getRank());
  int64_t count = ShapedType::getNumElements(shape);
  if (count == 0)
    return;
  if (std::optional<Element> element = Element::get(type.getElementType())) {
    int64_t columns = shape.empty() ? 1 : shape.back();
    QGemmTensor rows =
        reference::describeDense(tensor.data, {count / columns, columns, 1}, 2);
    return fill(Matrix::view(*element, rows, 2), findRole(argument, {}), name,
                seed);
  }
  Stream stream(name, seed);
  size_t bytes = type.getElementTypeBitWidth() / 8;
  for (int64_t i : llvm::seq(count)) {
    uint64_t code = type.getElementType().isF64()
                        ? std::bit_cast<uint64_t>(drawBell(stream.at(i)))
                        : stream.at(i) & 1;
    std::memcpy(static_cast<char *>(tensor.data) + i * bytes, &code, bytes);
  }
}

static void fillIndices(const Matrix &indices, int64_t end,
                        const Stream &stream) {
  reference::forEachElement(indices.getShape(), [&](int64_t row, int64_t j) {
    uint64_t random = stream.at((row * kMaxSize) + j);
    bool isNone = end == 0 || random % 32 == 0;
    indices.setCode(row, j, static_cast<Code>(isNone ? -1 : random / 32 % end));
  });
}

void run::fillBounds(const Matrix &bounds, reference::Room room, StringRef name,
                     uint64_t seed) {
  Stream stream(name, seed);
  if (room.holdsIndices || bounds.getRows() != 1)
    return fillIndices(bounds, room.rows, stream);
  SmallVector<double> shares;
  for (int64_t group : llvm::seq(bounds.getColumns()))
    shares.push_back(group % 7 == 1 ? 0 : drawFactor(stream.at(group)) / 4);
  if (!room.isMasked) {
    std::partial_sum(shares.begin(), shares.end(), shares.begin());
    for (double &share : shares)
      share /= shares.back() * 1.03;
  }
  for (auto [group, share] : llvm::enumerate(shares))
    bounds.setCode(
        0, static_cast<int64_t>(group),
        static_cast<Code>(std::ceil(share * static_cast<double>(room.rows))));
}
