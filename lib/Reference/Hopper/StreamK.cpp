// Where stream-K cuts a tile's K, by the rule in docs/formats.md.

#include "qgemm/Reference/Hopper.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static constexpr int64_t kMostParts = 8, kWriting = 8, kReading = 4,
                         kGranule = 4;
/// Shorter tiles that are in no cluster go in bands of rows.
static constexpr int64_t kTall = 160;

SmallVector<int64_t> StreamK::findCuts(Point shape, Point corner,
                                       int64_t stages) const {
  Point counts, index;
  for (unsigned axis : {kRow, kColumn}) {
    counts[axis] = llvm::divideCeilSigned(shape[axis], tile[axis]);
    index[axis] = corner[axis] / tile[axis];
  }
  counts[kColumn] = llvm::divideCeilSigned(counts[kColumn], cluster) * cluster;
  unsigned banded = tile[kRow] < kTall && cluster == 1 ? kRow : kColumn;
  int64_t before = index[banded] / band * band;
  int64_t number = before * counts[1 - banded] +
                   index[1 - banded] * std::min(band, counts[banded] - before) +
                   index[banded] - before;
  int64_t tiles = counts[kRow] * counts[kColumn], left = tiles % blocks;
  if (number < tiles - left)
    return {stages};

  int64_t bestTails = 0, bestLength = 0;
  for (int64_t tails = 1; tails < kMostParts && tails * left <= blocks;
       ++tails) {
    int64_t each = llvm::divideCeilSigned(tails * left, blocks - left);
    int64_t length =
        (stages - kWriting * each) / (kGranule * (each + tails)) * kGranule;
    if (tails * (length - kReading) > bestTails * (bestLength - kReading))
      std::tie(bestTails, bestLength) = std::pair(tails, length);
  }
  SmallVector<int64_t> ends;
  for (int64_t later = bestTails; later >= 0; --later)
    ends.push_back(stages - later * bestLength);
  return ends;
}
