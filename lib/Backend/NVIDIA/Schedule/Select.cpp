// Ranks a GPU's schedules by a model of their cost, and picks a few that cover
// every number of rows.

#include "CostModel.h"
#include "StageLayout.h"
#include "Tcgen05.h"
#include "qgemm/Schedule/Elementwise.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

using Schedules = SmallVector<Schedule, 0>;

static SmallVector<TileConfig, 0> listTileConfigs(const Workload &work,
                                                  const Target &target) {
  SmallVector<TileConfig, 0> configs;
  auto add = [&](TileConfig config, ArrayRef<int64_t> heights,
                 ArrayRef<int64_t> widths, ArrayRef<int64_t> splits) {
    for (int64_t rows : heights)
      for (int64_t columns : widths)
        for (int64_t split : splits) {
          config.tile = {rows, columns};
          config.splitK = split;
          // The other sizes are for filling the last wave, and that takes
          // knowing the rows.
          if (!work.isGrouped ||
              (split == 1 && llvm::isPowerOf2_64(rows * columns)))
            configs.push_back(config);
        }
  };
  TileConfig plain, swapped{.swapOperands = true};
  std::array isTransposed = {
      isReadTransposed(work.lhsLayout,
                       getElementBits(work.product.lhs.getElementType())),
      isReadTransposed(work.rhsLayout,
                       getElementBits(work.product.rhs.getElementType()))};
  bool isReordered = work.rhsLayout.digits != Layout::rowMajor().digits &&
                     !isTransposed[kColumn];
  if (!getArchitecture(target).hasWgmma) {
    add(swapped, {8, 16, 32, 64, 128}, {32, 64, 128}, {1});
    add(plain, {64, 128}, {32, 64, 128}, {1});
    return configs;
  }
  add(swapped, {16, 32}, {64, 128}, {1, 2, 3, 4, 6});
  add(plain, {64}, {64, 80, 96, 128}, {1, 2, 3, 4});

  add(plain, {128}, {64, 80, 96, 112}, {1, 2, 3});
  add(plain, {128}, {128}, {1, 2});
  add(plain, {128}, {160, 192, 256}, {1});
  // Three warpgroups have too few registers each for a residual, and spill,
  // unless it can wait in the result's buffers.
  SmallVector<int64_t> tall = {192, 256};
  if (work.readsMatrix &&
      (work.isGrouped || !work.hasAlignedResults ||
       work.resultBits.size() != 1 || work.resultBits.front() < 16))
    tall = {256};
  add(plain, tall, {128}, {1});
  add(plain, {256}, {112}, {1});
  add({.cluster = 2}, tall, {128}, {1});
  // Only the first operand can be decoded in registers.
  if (isReordered ||
      work.product.rhs.getElementType().getIntOrFloatBitWidth() < 8 ||
      work.product.rhs.getElementType() != work.product.lhs.getElementType()) {
    add(swapped, {64, 128}, {64, 128, 192}, {1, 2, 3});
    add(swapped, {96, 160, 176, 192, 256}, {128}, {1});
    add({.swapOperands = true, .cluster = 2}, {256}, {128}, {1});
    add(swapped, {16, 32, 64, 96, 128}, {192}, {1, 2, 3, 4});
    add(swapped, {96, 160, 192, 256}, {128}, {2, 3});
    add(swapped, {64, 128}, {64, 128}, {4});
    // Each tile of a group decodes its weights again, so these are the tallest
    // that leave room for a partial accumulator with no scales on its columns.
    if (work.isGrouped && work.product.lhs.scales.empty())
      for (int64_t rows : {80, 96})
        configs.push_back({{rows, work.isGated ? 128 : 256}, true});
    // More warps hide the latency of decoding. With so few rows, a warp that
    // multiplies on its own does not have to wait for the other three.
    for (bool prefersMmaSync : {false, true}) {
      SmallVector<int64_t> heights = {16, prefersMmaSync ? 8 : 32};
      TileConfig config{
          .swapOperands = true, .blocks = 2, .prefersMmaSync = prefersMmaSync};
      add(config, heights, {64, 128}, {1, 2, 3, 4});
      config.blocks = 3;
      add(config, heights, {64}, {1, 2, 3, 4, 6});
    }
  } else {
    add(swapped, {16, 32}, {192}, {1, 2});
    add(plain, {64}, {48, 112}, {1});
    add(plain, {128}, {48}, {1});
    add(plain, {192}, {96}, {1});
    // A lone block with a deep pipeline streams many experts faster.
    // So it does with the wide tiles of a gated product that quantizes.
    if (!work.isGrouped || (work.isGated && work.block == 1))
      add({.swapOperands = true, .blocks = 2}, {16, 32},
          {work.isGated ? 128 : 64}, {1});
  }
  // Along the first operand, a thread needs two scales and not dozens.
  if (scalesEachRow(work.product.rhs) && !scalesEachRow(work.product.lhs) &&
      isReady(completeSchedule({{128, 128}, true}, "", work, target), work,
              true)) {
    add(swapped, {128}, {128, 256}, {1});
    add(swapped, {160, 176, 192}, {128}, {1});
  }
  // As the second operand, the producer would reorder them element by element.
  if (isReordered)
    llvm::erase_if(configs,
                   [](const TileConfig &each) { return !each.swapOperands; });
  // Other sizes would cut a transposed operand into many narrow boxes.
  for (unsigned axis : {kRow, kColumn})
    llvm::erase_if(configs, [&](const TileConfig &each) {
      int64_t size = each.tile[axis];
      return isTransposed[axis] && size % 64 != 0 && size != 16 && size != 32;
    });
  return configs;
}

/// Those that keep the rules, or else a rule that the last one breaks.
static llvm::Expected<Schedules> completeAll(ArrayRef<TileConfig> configs,
                                             StringRef hint,
                                             const Workload &work,
                                             const Target &target) {
  // Wherever `tcgen05` can, it takes every number of rows.
  Schedules schedules = listTcgen05Schedules(hint, work, target);
  if (!schedules.empty())
    return schedules;
  std::string reason;
  for (const TileConfig &config : configs) {
    Schedule s = completeSchedule(config, hint, work, target);
    if (llvm::Error error = checkSchedule(s, work, target)) {
      std::string broken = toString(std::move(error));
      if (reason.empty())
        reason = broken;
    } else if (!llvm::is_contained(schedules, s)) {
      schedules.push_back(s);
    }
  }
  if (schedules.empty())
    return llvm::createStringError(reason);
  return schedules;
}

Schedules nvidia::listSchedules(const Workload &work, const Target &target) {
  SmallVector<TileConfig, 0> configs = listTileConfigs(work, target);
  addWaveConfigs(configs, "", work, target);
  return expectedToOptional(completeAll(configs, "", work, target))
      .value_or(Schedules());
}

Schedules nvidia::listCandidates(const Workload &work, const Target &target,
                                 int64_t rows) {
  Schedules schedules = listSchedules(work, target);
  auto estimate = [&](const Schedule &s) {
    return CostModel(s, work, target).estimateTime(rows);
  };
  // Where stream-K cuts nothing, the tuner would time one kernel twice.
  llvm::erase_if(schedules, [&](const Schedule &s) {
    Schedule uncut = s;
    uncut.streamK = 0;
    return s.streamK && estimate(s) >= estimate(uncut);
  });
  auto ranked = llvm::map_to_vector<0>(
      schedules, [&](const Schedule &s) { return std::pair(estimate(s), &s); });
  llvm::sort(ranked, llvm::less_first());
  return llvm::map_to_vector<0>(ranked, [](auto each) { return *each.second; });
}

/// Adds the schedule that saves the most, until none saves much. Small and
/// large row counts weigh alike, on a logarithmic scale.
static Variants cover(const Schedules &schedules, const Workload &work,
                      const Target &target) {
  constexpr int64_t kMostRows = 8192;
  constexpr double kLeastSaving = 0.015, kLeastGainToSwitch = 0.01;
  size_t mostKernels =
      getArchitecture(target).hasWgmma || usesTcgen05(schedules.front()) ? 12
                                                                         : 3;
  SmallVector<int64_t> ends;
  for (int64_t rows = 8; rows <= kMostRows;
       rows += rows < 32 ? 8 : (rows < 512 ? 32 : 64))
    if (rows >= std::min(work.leastRows, kMostRows) && rows <= work.mostRows)
      ends.push_back(rows);
  auto before = static_cast<double>(
      std::clamp<int64_t>(work.leastRows - 1, 2, kMostRows / 2));
  auto times = llvm::map_to_vector(schedules, [&](const Schedule &s) {
    CostModel model(s, work, target);
    return llvm::map_to_vector<0>(
        ends, [&](int64_t rows) { return std::log(model.estimateTime(rows)); });
  });

  SmallVector<size_t> chosen;
  SmallVector<double> best(ends.size(), std::log(1e9));
  auto getSaving = [&](size_t candidate) {
    double saving = 0;
    for (auto [i, rows] : llvm::enumerate(ends))
      saving += std::max(best[i] - times[candidate][i], 0.0) *
                std::log(static_cast<double>(rows) /
                         (i ? static_cast<double>(ends[i - 1]) : before));
    return saving;
  };
  auto addBest = [&] {
    auto savings = llvm::map_to_vector(llvm::seq(schedules.size()), getSaving);
    size_t winner = llvm::max_element(savings) - savings.begin();
    if (savings[winner] < kLeastSaving)
      return false;
    chosen.push_back(winner);
    for (auto [least, time] : llvm::zip(best, times[winner]))
      least = std::min(least, time);
    return true;
  };
  while (chosen.size() < mostKernels && addBest())
    ;
  // The first picks were compromises, so each is made again beside the others.
  for (size_t round = chosen.size(); round > 0; --round) {
    chosen.erase(chosen.begin());
    for (auto [i, least] : llvm::enumerate(best)) {
      least = std::log(1e9);
      for (size_t other : chosen)
        least = std::min(least, times[other][i]);
    }
    addBest();
  }

  Variants variants;
  size_t current = 0;
  for (auto [i, rows] : llvm::enumerate(ends)) {
    if (variants.empty() || times[current][i] > best[i] + kLeastGainToSwitch) {
      current = *llvm::find_if(
          chosen, [&](size_t each) { return times[each][i] == best[i]; });
      variants.push_back({schedules[current]});
    }
    variants.back().maxRows = rows;
  }
  variants.back().maxRows = 0;
  return variants;
}

/// For operands of any alignment. It sums as `fast` does.
static llvm::Expected<Schedules>
getFallback(const Schedule &fast, const Workload &work, const Target &target) {
  int64_t columns = std::max<int64_t>(64, work.block);
  std::string fields = fast.str(), hint = "v1:copy=plain";
  for (StringRef field : llvm::split(StringRef(fields).split(':').second, ','))
    if (llvm::is_contained<StringRef>(
            {"instruction", "operands", "step", "sums", "fold"},
            field.split('=').first))
      hint += "," + field.str();
  return completeAll({{{64, columns}, fast.swapOperands},
                      {{64, columns}, !fast.swapOperands},
                      {{16, columns}, true}},
                     hint, work, target);
}

llvm::Expected<Variants> nvidia::scheduleMatmul(const Workload &work,
                                                const Target &target,
                                                StringRef hint) {
  SmallVector<TileConfig, 0> configs = listTileConfigs(work, target);
  if (llvm::Error error =
          hint.empty() ? llvm::Error::success() : Schedule().update(hint))
    return blameHint(hint, std::move(error));
  // With its tile a hint settles the kernel. It is swapped only if it must be.
  if (Schedule::names(hint, "tile"))
    configs = {{{1, 1}, false}, {{1, 1}, true}};
  else
    configs.insert(configs.begin(), TileConfig{{128, 128}});
  addWaveConfigs(configs, hint, work, target);

  llvm::Expected<Schedules> schedules =
      completeAll(configs, hint, work, target);
  if (!schedules && !hint.empty())
    return blameHint(hint, schedules.takeError());
  if (!schedules)
    return llvm::createStringError(target.name + " cannot multiply " +
                                   work.product.str() + ": " +
                                   toString(schedules.takeError()));
  Variants variants = Schedule::names(hint, "tile")
                          ? Variants{{schedules->front()}}
                          : cover(*schedules, work, target);
  if (llvm::none_of(variants, std::mem_fn(&Variant::needsAlignment)))
    return variants;
  llvm::Expected<Schedules> fallback =
      getFallback(variants.back().schedule, work, target);
  if (!fallback)
    return fallback.takeError();
  variants.push_back({fallback->front()});
  return variants;
}

/// The warps of a kernel without a matmul, and the elements that a thread
/// takes.
static constexpr int64_t kElementwiseWarps = 4, kElementsPerThread = 8;

llvm::Expected<Schedule> nvidia::scheduleElementwise(const Layout &layout,
                                                     unsigned elementBits,
                                                     int64_t block,
                                                     const Target &target) {
  llvm::Expected<Point> run =
      findStorageRun(layout, elementBits, kElementsPerThread);
  if (!run)
    return run.takeError();
  // Finding a scale takes many instructions, so a thread gets more elements for
  // each. On an H100, longer runs cost more in registers than they save.
  Point vector = block > 1 ? Point{2, 16} : *run;
  // A warp must span a block, whichever way the result is stored.
  return Schedule{
      .tile = getElementwiseTile(block > 1 ? Layout::rowMajor() : layout,
                                 vector, {kElementwiseWarps, kWarpSize}),
      .band = kWholeRows,
      .vector = vector,
      .warps = {kElementwiseWarps, 1},
      .dependentLaunch = getArchitecture(target).hasClusters};
}

/// A thread takes a part that it can read in whole words, and reorders that in
/// registers. On Hopper these runs were the fastest, or within 3% of it.
std::optional<Schedule> nvidia::scheduleReordering(const Layout &source,
                                                   int64_t block,
                                                   const Target &target) {
  bool quantizesTranspose =
      block > 1 && source == Layout::rowMajor().transposed();
  bool readsPanels = block == 1 && source.getGranule(kRow) == kWarpRows;
  if (!quantizesTranspose && !readsPanels)
    return std::nullopt;
  Point vector = readsPanels ? Point{1, 64} : Point{4, 16};
  // A warp must span a block.
  int64_t columns = std::max<int64_t>(block, 128);
  int64_t across = columns / vector[kColumn];
  return Schedule{
      .tile = {kElementwiseWarps * kWarpSize / across * vector[kRow], columns},
      .band = kWholeRows,
      .vector = vector,
      .warps = {kElementwiseWarps, 1},
      .dependentLaunch = getArchitecture(target).hasClusters};
}

Schedule nvidia::scheduleReduction(int64_t length, const Target &target) {
  int64_t k = kElementsPerThread * kWarpSize;
  if (length)
    k = std::min<int64_t>(k, llvm::PowerOf2Ceil(length));
  int64_t run = std::min(kElementsPerThread, k);
  return {.tile = {kElementwiseWarps * kWarpSize * run / k, 1},
          .tileK = k,
          .band = kWholeRows,
          .vector = {1, run},
          .warps = {kElementwiseWarps, 1},
          .dependentLaunch = getArchitecture(target).hasClusters};
}
