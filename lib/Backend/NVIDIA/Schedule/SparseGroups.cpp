// A schedule for a grouped product with few rows in all. At worst each
// row is a group of its own. The tiles are then those of one row times the
// weights of that many groups, so the cost model ranks that dense product.

#include "CostModel.h"
#include "Rows.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// An epilogue whose scales span the warps keeps the tile wide, and would run
/// on only one block of a split. With weights that need no decoding, a lone
/// block with a short tile and a deep pipeline then does best, until the groups
/// fill half of that tile. The cost model cannot tell these apart.
static std::optional<Variant> scheduleWideTiles(const Workload &work,
                                                const Schedule &usual,
                                                int64_t groups,
                                                const Target &target) {
  constexpr int64_t kRows = 16;
  if (!usual.swapOperands || work.block <= getStrip(usual)[kColumn] ||
      !isReady(usual, work, /*isRhs=*/true))
    return std::nullopt;
  Schedule s = completeSchedule(
      {.tile = {kRows, usual.tile[kColumn]}, .swapOperands = true}, "", work,
      target);
  if (errorToBool(checkSchedule(s, work, target)))
    return std::nullopt;
  return Variant{s, groups * kRows / 2};
}

std::optional<Variant> nvidia::scheduleSparseGroups(const Workload &work,
                                                    const Schedule &usual,
                                                    int64_t groups,
                                                    const Target &target) {
  // One token's experts, and the least gain that is worth another kernel.
  constexpr int64_t kUsualRows = 8;
  constexpr double kLeastGain = 1.03;
  constexpr int64_t kShortTile = 32;
  if (!getArchitecture(target).hasWgmma || work.columns < 1)
    return std::nullopt;
  if (std::optional<Variant> wide =
          scheduleWideTiles(work, usual, groups, target))
    return wide;
  auto getDense = [&](int64_t rows) {
    Workload dense = work;
    dense.isGrouped = false;
    dense.columns *= rows;
    return dense;
  };
  int64_t rows = std::clamp<int64_t>(groups / 4, 1, kUsualRows);
  for (const Schedule &s : listCandidates(getDense(rows), target, 1)) {
    if (s.tile[kRow] > kShortTile || s.cluster > 1 ||
        errorToBool(checkSchedule(s, work, target)))
      continue;
    auto gains = [&](int64_t count, double factor) {
      Workload dense = getDense(count);
      return factor * CostModel(s, dense, target).estimateTime(1) <
             CostModel(usual, dense, target).estimateTime(1);
    };
    if (!gains(rows, kLeastGain))
      break;
    while (rows < std::min(groups / 2, 4 * kUsualRows) && gains(rows + 1, 1))
      ++rows;
    return Variant{s, rows};
  }
  return std::nullopt;
}
