// Each choice compares two times. One is the cost model's for a product, plus
// that of a kernel beside it, which is a launch and its bytes. The other is the
// model's for the product that does all the work, with what that adds to it.

#include "Placement.h"

#include "CostModel.h"
#include "qgemm/Support/Limits.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

using Schedules = SmallVector<Schedule, 0>;
/// One for each number of rows that is compared.
using Times = SmallVector<double, 0>;

// In microseconds unless they are ratios, and read from timings on an H200.
// The share of copying is only an upper estimate.

/// What a small kernel adds beside a product. Dependent launch hides the rest.
static constexpr double kLaunch = 0.6;
/// For each 16 bytes that a thread gathers, if it keeps their addresses in
/// registers and if it has too few for that.
static constexpr double kPerPiece = 0.015, kPerPieceAndAddress = 0.04;
/// The part of that time that the consumers lose, in any case.
static constexpr double kShareOfCopying = 0.1;
/// For each op that a thread spends on the lhs, and more for each warp that
/// shares its scheduler.
static constexpr double kPerOp = 8e-4, kPerOpAndWarp = 4.5e-4;
/// A quantizer takes this many ops more than the two that it is.
static constexpr double kOpsOfQuantizer = 6;
/// The least ratio of two times that is worth compiling another kernel.
static constexpr double kLeastGain = 1.05;

/// The time of two things that run beside each other.
static double overlap(double first, double second) {
  return std::sqrt(std::hypot(first * first, second * second));
}

static double estimateTransfer(double bytes, const Target &target) {
  return bytes / getArchitecture(target).card.dramBytesPerUs;
}

static double estimateKernel(double bytes, const Target &target) {
  return kLaunch + estimateTransfer(bytes, target);
}

/// A size that only a call knows is taken to be a usual one.
static int64_t guess(int64_t size) { return size < 1 ? 4096 : size; }

static double countRowBytes(Value tensor) {
  return static_cast<double>(guess(getShape(tensor)[kColumn]) *
                             getElementBits(tensor.getType())) /
         8;
}

/// The tiles of the busiest multiprocessor.
static int64_t countOwnTiles(const Schedule &s, int64_t rows, int64_t columns,
                             const Target &target) {
  return llvm::divideCeilSigned(
      llvm::divideCeilSigned(rows, s.tile[kRow]) *
          llvm::divideCeilSigned(guess(columns), s.tile[kColumn]) * s.splitK,
      static_cast<int64_t>(getArchitecture(target).card.usableSms.front()));
}

static Schedules completeValid(ArrayRef<TileConfig> configs, StringRef hint,
                               const Workload &work, const Target &target) {
  Schedules schedules;
  for (const TileConfig &config : configs)
    if (Schedule s = completeSchedule(config, hint, work, target);
        !errorToBool(checkSchedule(s, work, target)))
      schedules.push_back(s);
  return schedules;
}

/// Close enough together that no wave of tiles starts unseen between two.
static SmallVector<int64_t, 0> listRows(int64_t most) {
  SmallVector<int64_t, 0> counts;
  for (int64_t rows = 1; rows <= most;
       rows += std::max<int64_t>(llvm::bit_floor<uint64_t>(rows) / 8, 1))
    counts.push_back(rows);
  return counts;
}

static Times estimateEach(const Schedule &s, const Workload &work,
                          ArrayRef<int64_t> counts, const Target &target) {
  CostModel model(s, work, target);
  return llvm::map_to_vector<0>(
      counts, [&](int64_t rows) { return model.estimateTime(rows); });
}

static Times estimateBest(const Workload &work, ArrayRef<int64_t> counts,
                          const Target &target) {
  Times least(counts.size(), HUGE_VAL);
  for (const Schedule &s : listSchedules(work, target))
    for (auto [best, time] :
         llvm::zip(least, estimateEach(s, work, counts, target)))
      best = std::min(best, time);
  return least;
}

/// Up to two ranges of rows in which a candidate is faster than what is usual.
/// The first is the one that saves the most, on a logarithmic scale.
static Alternatives findGains(const Schedules &candidates,
                              function_ref<Times(const Schedule &)> estimate,
                              Times usual, ArrayRef<int64_t> counts,
                              double leastGain) {
  constexpr size_t kMostKernels = 2;
  // As much as 5% over a doubling of the rows.
  constexpr double kLeastSaving = 0.034;
  auto times = llvm::map_to_vector<0>(candidates, estimate);
  Alternatives found;
  while (found.size() < kMostKernels) {
    std::optional<Alternative> best;
    double mostSaved = kLeastSaving;
    for (auto [s, own] : llvm::zip(candidates, times)) {
      double saved = 0;
      size_t first = 0;
      for (size_t i : llvm::seq(usual.size())) {
        if (usual[i] < leastGain * own[i]) {
          saved = 0;
          first = i + 1;
          continue;
        }
        saved += std::log(usual[i] / own[i]) *
                 (i == 0 ? 1
                         : std::log(static_cast<double>(counts[i]) /
                                    static_cast<double>(counts[i - 1])));
        if (saved > mostSaved) {
          mostSaved = saved;
          best = {s, counts[first], counts[i]};
        }
      }
    }
    if (!best)
      break;
    found.push_back(*best);
    for (auto [rows, time] : llvm::zip(counts, usual))
      if (rows >= best->leastRows && rows <= best->mostRows)
        time = 0;
  }
  llvm::sort(found, [](const Alternative &lhs, const Alternative &rhs) {
    return lhs.leastRows < rhs.leastRows;
  });
  return found;
}

/// A copy engine cannot gather, so each 16 bytes take an instruction, and the
/// producer must keep up with the consumers. A whole warpgroup may do that.
std::optional<Schedule> nvidia::scheduleGather(const Workload &work,
                                               const Schedule &usual,
                                               int64_t rows,
                                               const Target &target) {
  // The cost model's time for groups is that of so many.
  constexpr int64_t kUsualGroups = 16;
  if (!(usual.uses<WgmmaAttr>() || usual.uses<MmaSyncAttr>()) ||
      usual.copy == CopyMethod::Plain || usual.cluster > 1)
    return std::nullopt;

  const Operand &lhs = work.product.lhs;
  int64_t groups = work.isGrouped ? kUsualGroups : 1;
  double bytes = countRowBytes(lhs.data);
  double product = CostModel(usual, work, target).estimateTime(rows);
  auto estimate = [&](const Schedule &s) {
    int64_t warps = s.warpSpecialized
                        ? std::max<int64_t>(s.producerWarps == kWarpsPerGroup
                                                ? kWarpsPerGroup
                                                : s.producerWarps - 1,
                                            1)
                        : s.warps[kRow] * s.warps[kColumn];
    int64_t waves = llvm::divideCeilSigned(
        countOwnTiles(s, groups * llvm::alignTo(rows, s.tile[kRow]),
                      work.columns, target),
        s.blocks);
    double pieces = static_cast<double>(waves * s.tile[kRow]) * bytes /
                    static_cast<double>(Swizzle::kChunkBytes * s.splitK *
                                        warps * kWarpSize);
    double copying =
        pieces * (reallocatesRegisters(s) ? kPerPieceAndAddress : kPerPiece);
    return overlap(product + kShareOfCopying * copying, copying);
  };
  Schedule best = usual, wide = usual;
  wide.producerWarps = kWarpsPerGroup;
  // Those warps are there anyway if they hand over their registers.
  double margin = reallocatesRegisters(usual) ? 1 : kLeastGain;
  if (margin * estimate(wide) < estimate(usual) &&
      !errorToBool(checkSchedule(wide, work, target)))
    best = wide;
  double ahead =
      estimateKernel(2 * bytes * static_cast<double>(groups * rows), target);
  return estimate(best) < product + ahead ? std::optional(best) : std::nullopt;
}

/// An operand can only be computed in registers. `mma.sync` has both there, and
/// `wgmma` only its first.
static Schedules listComputingSchedules(const Workload &work,
                                        const Target &target) {
  SmallVector<TileConfig> configs;
  for (int64_t columns : {32, 64, 128})
    for (int64_t rows : {64, 128})
      configs.push_back({{rows, columns}});
  for (int64_t split : {1, 2, 4})
    configs.push_back({.tile = {8, 64},
                       .swapOperands = true,
                       .splitK = split,
                       .blocks = 2,
                       .prefersMmaSync = true});
  Schedules schedules =
      completeValid(configs, "v1:overlap=none,unroll=1", work, target);
  const Operand &lhs = work.product.lhs;
  int64_t k = getShape(lhs.data)[kColumn];
  llvm::erase_if(schedules, [&](const Schedule &s) {
    bool isFirst = s.uses<WgmmaAttr>() && !s.swapOperands;
    // A step is one block of scales, which the lanes of the first operand find.
    bool fitsScales =
        lhs.scales.empty() ||
        (isFirst && lhs.scales[0].block.getColumns() == s.getStep());
    // What the producer makes of the zeros past the end could be a NaN.
    return !(isFirst || s.uses<MmaSyncAttr>()) || !fitsScales ||
           !isReady(s, work, /*isRhs=*/false) || k < 1 || k % s.tileK != 0 ||
           countRegisters(s, work) + s.getStep() / 2 > getRegisterLimit(s);
  });
  return schedules;
}

/// What computing the lhs adds to the main loop.
static double estimateComputing(const Schedule &s, const Workload &work,
                                int64_t rows, const Target &target) {
  const Operand &lhs = work.product.lhs;
  double ops = static_cast<double>(work.lhsOps) +
               (lhs.scales.empty() ? 0 : kOpsOfQuantizer);
  int64_t tiles = countOwnTiles(s, rows, work.columns, target);
  // The warps that share rows each compute all of them.
  double elements =
      static_cast<double>(llvm::divideCeilSigned(tiles, s.blocks) *
                          s.tile[kRow] * getShape(lhs.data)[kColumn]) /
      static_cast<double>(s.warps[kRow] * s.splitK * kWarpSize);
  auto warps = static_cast<double>(std::min(tiles, s.blocks) * s.warps[kRow] *
                                   s.warps[kColumn]);
  return elements * ops * (kPerOp + kPerOpAndWarp * warps / kPartitions);
}

Alternatives nvidia::scheduleProducerInside(const Workload &inside,
                                            const Workload &usual,
                                            const Target &target) {
  // Past this many rows, all costs grow alike.
  constexpr int64_t kManyRows = 65536;
  // Only Hopper's costs are known well enough to compare such kernels.
  if (!getArchitecture(target).hasWgmma)
    return {};
  double read = 0, written = countRowBytes(inside.product.lhs.data);
  for (const Grid &source : inside.lhsSources)
    read += source.block ? 0 : countRowBytes(source.values);
  auto estimateAhead = [&](int64_t rows) {
    return estimateKernel((read + written) * static_cast<double>(rows), target);
  };
  SmallVector<int64_t, 0> counts = listRows(kManyRows);
  Schedules candidates = listComputingSchedules(inside, target);
  llvm::erase_if(candidates, [&](const Schedule &s) {
    return llvm::all_of(counts, [&](int64_t rows) {
      return estimateComputing(s, inside, rows, target) > estimateAhead(rows);
    });
  });
  if (candidates.empty())
    return {};

  // The model leaves out the lhs, which is what few columns wait for.
  auto withLhs = [&](double time, double bytes, int64_t rows) {
    return overlap(time,
                   estimateTransfer(bytes * static_cast<double>(rows), target));
  };
  Times apart = estimateBest(usual, counts, target);
  for (auto [rows, time] : llvm::zip(counts, apart))
    time = estimateAhead(rows) + withLhs(time, written, rows);
  auto estimate = [&](const Schedule &s) {
    Times times = estimateEach(s, inside, counts, target);
    for (auto [rows, time] : llvm::zip(counts, times))
      time = withLhs(time + estimateComputing(s, inside, rows, target), read,
                     rows);
    return times;
  };
  Alternatives found =
      findGains(candidates, estimate, apart, counts, kLeastGain);
  if (!found.empty() && found.back().mostRows == kManyRows)
    found.back().mostRows = kMaxSize;
  return found;
}

/// While each group has one short tile of rows, the tiles are those of one row
/// times the weights of the groups that have any. Their number varies.
static Times estimateSparse(const Schedule &s, Workload work, int64_t groups,
                            ArrayRef<int64_t> counts, const Target &target) {
  constexpr std::array kSpread = {0.8, 0.85, 0.9, 0.95, 1.0, 1.05, 1.1};
  auto all = static_cast<double>(groups);
  int64_t columns = work.columns;
  work.isGrouped = false;
  CostModel model(s, work, target);
  return llvm::map_to_vector<0>(counts, [&](int64_t rows) {
    double used = all * (1 - std::pow(1 - 1 / all, rows)), total = 0;
    for (double share : kSpread) {
      work.columns = columns * std::lround(std::ceil(used * share));
      total += model.estimateTime(1);
    }
    return total / kSpread.size();
  });
}

Alternatives nvidia::scheduleQuantizerApart(const Workload &apart,
                                            const Workload &usual,
                                            int64_t groups,
                                            const Target &target) {
  constexpr int64_t kRows = 16;
  // The model is surer of two kernels that differ only in their width.
  constexpr double kLeastSureGain = 1.005;
  if (!getArchitecture(target).hasWgmma)
    return {};
  Schedules narrow = completeValid({{{kRows, 64}, true}}, "", apart, target),
            wide = completeValid(
                {{{kRows, std::max<int64_t>(usual.block, 64)}, true}}, "",
                usual, target);
  // Weights that need decoding do better with several blocks on an SM.
  if (narrow.empty() || wide.empty() || !isReady(wide[0], usual, true))
    return {};
  // Until an eighth of that tile is used, few groups overflow it.
  SmallVector<int64_t, 0> counts = listRows(groups * kRows / 8);
  auto estimate = [&](const Schedule &s) {
    Times times = estimateSparse(s, apart, groups, counts, target);
    for (double &time : times)
      time += kLaunch;
    return times;
  };
  Alternatives found = findGains(
      narrow, estimate, estimateSparse(wide[0], usual, groups, counts, target),
      counts, kLeastSureGain);
  // They have one schedule, and between them the times are level.
  if (found.size() > 1)
    found.front().mostRows = found.pop_back_val().mostRows;
  return found;
}
