#include "qgemm/Dialect/Tile/Transforms/Footprint.h"

#include <map>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

std::optional<Footprint> Footprint::of(const AddressGenerator &addresses,
                                       ViewOp view, ArrayRef<Point> points,
                                       bool wholeWords) {
  using Distance = AddressGenerator::Distance;
  int64_t bits = view.getBits(), unitBits = std::max<int64_t>(bits, 8);
  Packing packing = view.getLayout().packing;

  SmallVector<Distance> distances;
  std::map<Distance, Point> elements;
  for (Point point : points) {
    std::optional<Distance> distance = addresses.getDistance(point);
    if (!distance)
      return std::nullopt;
    distances.push_back(*distance);
    elements[*distance] = point;
  }

  std::map<Distance, Point> units;
  int64_t grain =
      wholeWords && !packing.isDense() ? packing.wordBits : unitBits;
  for (auto [distance, point] : elements) {
    auto [row, bit] = distance;
    int64_t end = llvm::divideCeilSigned(bit + bits, grain) * grain;
    for (int64_t start = bit - bit % grain; start < end; start += unitBits)
      units.try_emplace({row, start}, point);
  }

  Footprint footprint;
  std::map<Distance, int64_t> numbers;
  for (auto [start, owner] : units) {
    bool follows = numbers.contains({start[kRow], start[kColumn] - unitBits});
    bool startsChunk =
        view.getSwizzle() && start[kColumn] % (Swizzle::kChunkBytes * 8) == 0;
    numbers[start] = std::ssize(footprint.owners);
    if (!follows || startsChunk)
      footprint.runs.push_back({start, numbers[start], 0});
    ++footprint.runs.back().units;
    footprint.owners.push_back(owner);
  }
  for (auto [row, bit] : distances) {
    footprint.unitOf.push_back(numbers[{row, bit - bit % unitBits}]);
    footprint.shiftOf.push_back(bit % unitBits);
  }
  return footprint;
}
