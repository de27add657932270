// Each choice compares two times. One is the cost model's for a product, plus
// that of a kernel beside it, which is a launch and its bytes. The other is the
// model's for the product that does all the work, plus what the work adds to it.

#include "Placement.h"

#include "CostModel.h"
#include "qgemm/Support/Limits.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

using Schedules = SmallVector<Schedule, 0>;

// In microseconds, read from timings on an H200.

/// What a small kernel adds between two others.
static constexpr double kLaunch = 1.3;
/// For each 16 bytes that one thread gathers.
static constexpr double kPerGatheredPiece = 0.02;
/// For each op on an element of the lhs, on one multiprocessor.
static constexpr double kPerOp = 8e-6;
/// A quantizer takes this many ops more than the two that it is.
static constexpr double kOpsOfQuantizer = 6;
/// The least ratio of two times that is worth compiling another kernel.
static constexpr double kLeastGain = 1.03;

static double estimateTransfer(double bytes, const Target &target) {
  return bytes / getArchitecture(target).card.dramBytesPerUs;
}

static double estimateKernel(double bytes, const Target &target) {
  return kLaunch + estimateTransfer(bytes, target);
}

static double countRowBytes(Value tensor, int64_t columns) {
  return static_cast<double>(columns * getElementBits(tensor.getType())) / 8;
}

/// A size that only a call knows is taken to be a usual one.
static int64_t guess(int64_t size) { return size < 1 ? 4096 : size; }

/// The tiles of the busiest multiprocessor.
static double countWaves(const Schedule &s, int64_t rows, int64_t columns,
                         const Target &target) {
  auto tiles = static_cast<double>(
      llvm::divideCeilSigned(rows, s.tile[kRow]) *
      llvm::divideCeilSigned(columns, s.tile[kColumn]) * s.splitK);
  return std::ceil(tiles / getArchitecture(target).card.usableSms.front());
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

static double estimateBest(const Schedules &schedules, const Workload &work,
                           int64_t rows, const Target &target) {
  double least = HUGE_VAL;
  for (const Schedule &s : schedules)
    least = std::min(least, CostModel(s, work, target).estimateTime(rows));
  return least;
}

/// The ranges of rows in which a candidate is faster than what is usual. Times
/// are compared at powers of two up to `most`, and each range has the candidate
/// that saves the most of those that are left.
static Alternatives
findGains(const Schedules &candidates, int64_t most,
          function_ref<double(const Schedule &, int64_t)> estimate,
          function_ref<double(int64_t)> estimateUsual) {
  constexpr size_t kMostKernels = 2;
  if (candidates.empty())
    return {};
  SmallVector<double> usual;
  for (int64_t rows = 1; rows <= most; rows *= 2)
    usual.push_back(estimateUsual(rows));
  Alternatives found;
  while (found.size() < kMostKernels) {
    std::optional<Alternative> best;
    double mostSaved = 0;
    for (const Schedule &s : candidates) {
      double saved = 0;
      int64_t least = 1;
      for (auto [power, time] : llvm::enumerate(usual)) {
        int64_t rows = int64_t{1} << power;
        double gain = time / estimate(s, rows);
        saved = gain < kLeastGain ? 0 : saved + std::log(gain);
        least = gain < kLeastGain ? rows + 1 : least;
        if (saved > mostSaved) {
          mostSaved = saved;
          best = {s, least, rows};
        }
      }
    }
    if (!best)
      break;
    found.push_back(*best);
    for (auto [power, time] : llvm::enumerate(usual))
      if (int64_t rows = int64_t{1} << power;
          rows >= best->leastRows && rows <= best->mostRows)
        time = 0;
  }
  llvm::sort(found, [](const Alternative &lhs, const Alternative &rhs) {
    return lhs.leastRows < rhs.leastRows;
  });
  return found;
}

/// The same for a dense product, whose last range goes on.
static Alternatives
findDenseGains(const Schedules &candidates,
               function_ref<double(const Schedule &, int64_t)> estimate,
               function_ref<double(int64_t)> estimateUsual) {
  constexpr int64_t kMostRows = 65536;
  Alternatives found = findGains(candidates, kMostRows, estimate, estimateUsual);
  if (!found.empty() && found.back().mostRows == kMostRows)
    found.back().mostRows = kMaxSize;
  return found;
}

// TEMPORARY
static std::optional<Alternatives> forced(const Workload &work, const Target &target) {
  const char *text = getenv("QX_ALT");
  if (!text) return std::nullopt;
  if (!*text) return Alternatives();
  Schedules s = completeValid({TileConfig{}}, text, work, target);
  if (s.empty()) { llvm::errs() << "QX_ALT invalid: " << text << toString(checkSchedule(completeSchedule({}, text, work, target), work, target)) << "\n"; return Alternatives(); }
  return Alternatives{{s[0], 1, work.isGrouped ? 4096 : kMaxSize}};
}

/// A copy engine cannot gather, so each 16 bytes take an instruction, and the
/// producer must keep up with the consumers.
std::optional<Schedule> nvidia::scheduleGather(const Workload &work,
                                               const Schedule &usual,
                                               int64_t rows,
                                               const Target &target) {
  if (!(usual.uses<WgmmaAttr>() || usual.uses<MmaSyncAttr>()) ||
      usual.copy == CopyMethod::Plain || usual.cluster > 1)
    return std::nullopt;
  if (const char *text = getenv("QX_GATHER"))
    return *text == '1' ? std::optional(usual) : std::nullopt;
  return usual.tile[kRow] <= 32 ? std::optional(usual) : std::nullopt;
}

/// An operand can only be computed in registers. `mma.sync` has both there, and
/// `wgmma` only its first.
static Schedules listComputingSchedules(const Workload &work,
                                        const Target &target) {
  SmallVector<TileConfig> configs;
  for (int64_t columns : {32, 64, 128, 256})
    for (int64_t rows : {64, 128})
      configs.push_back({{rows, columns}});
  for (int64_t rows : {8, 16, 64})
    for (int64_t split : {1, 2, 4})
      configs.push_back({.tile = {rows, 64},
                         .swapOperands = true,
                         .splitK = split,
                         .blocks = 2,
                         .prefersMmaSync = true});
  Schedules schedules = completeValid(configs, "v1:overlap=none,unroll=1", work, target);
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

Alternatives nvidia::scheduleProducerInside(const Workload &inside,
                                            const Workload &usual,
                                            const Target &target) {
  if (auto f = forced(inside, target)) return *f;
  // The model cannot compare `tcgen05` with the others.
  if (getArchitecture(target).hasTcgen05)
    return {};
  Schedules candidates = listComputingSchedules(inside, target);
  if (candidates.empty())
    return {};
  Schedules schedules = listCandidates(usual, target, 1);
  const Operand &lhs = inside.product.lhs;
  int64_t k = getShape(lhs.data)[kColumn];
  double read = 0, written = countRowBytes(lhs.data, k);
  for (const Grid &source : inside.lhsSources)
    read += source.block ? 0 : countRowBytes(source.values, k);
  double ops = static_cast<double>(inside.lhsOps) +
               (lhs.scales.empty() ? 0 : kOpsOfQuantizer);
  // The model leaves out the lhs, which is what few columns wait for.
  auto withLhs = [&](double time, double bytes, int64_t rows) {
    return std::hypot(
        time, estimateTransfer(bytes * static_cast<double>(rows), target));
  };
  return findDenseGains(
      candidates,
      [&](const Schedule &s, int64_t rows) {
        // The warps of `mma.sync` that share rows each compute them.
        auto elements = static_cast<double>(s.tile[kRow] * s.warps[kColumn] *
                                            k / s.splitK);
        double computing = countWaves(s, rows, guess(inside.columns), target) *
                           elements * ops * kPerOp;
        return withLhs(CostModel(s, inside, target).estimateTime(rows) +
                           computing,
                       read, rows);
      },
      [&](int64_t rows) {
        return estimateKernel((read + written) * static_cast<double>(rows),
                              target) +
               withLhs(estimateBest(schedules, usual, rows, target), written,
                       rows);
      });
}

static double countResultBytes(const Workload &work) {
  return static_cast<double>(llvm::sum_of(work.resultBits) * work.columns) / 8;
}

Alternatives nvidia::scheduleEpilogueInside(const Workload &inside,
                                            const Workload &usual,
                                            const Target &target) {
  if (auto f = forced(inside, target)) return *f;
  if (getArchitecture(target).hasTcgen05)
    return {};
  Schedules candidates = listCandidates(inside, target, 1);
  if (getArchitecture(target).hasWgmma)
    llvm::append_range(
        candidates, completeValid({{{256, 64}}, {.tile = {256, 64}, .cluster = 2}},
                                  "", inside, target));
  // A cluster's spare block would be past the last head.
  llvm::erase_if(candidates, [&](const Schedule &s) {
    return inside.columns % (s.tile[kColumn] * s.cluster) != 0;
  });
  Schedules schedules = listCandidates(usual, target, 1);
  return findDenseGains(
      candidates,
      [&](const Schedule &s, int64_t rows) {
        return CostModel(s, inside, target).estimateTime(rows);
      },
      [&](int64_t rows) {
        return estimateBest(schedules, usual, rows, target) +
               estimateKernel(2 * countResultBytes(usual) *
                                  static_cast<double>(rows),
                              target);
      });
}

Alternatives nvidia::scheduleQuantizerApart(const Workload &apart,
                                            const Workload &usual,
                                            int64_t groups,
                                            const Target &target) {
  if (auto f = forced(apart, target)) return *f;
  return {};
}
