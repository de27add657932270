// The tiles that `tcgen05` kernels choose from, and a roofline that ranks them.
// None of this has been timed. The shapes are those that DeepGEMM and CUTLASS
// publish for one SM, and the rates follow from a B200's data sheet.

#include "Tcgen05.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static SmallVector<TileConfig, 0> listTiles(const Workload &work) {
  SmallVector<TileConfig, 0> configs;
  // CUTLASS's block-scaled kernels are 128, 192 or 256 wide, and DeepGEMM goes
  // down to 32 to fill the GPU.
  for (int64_t columns : {32, 64, 128, 192, 256})
    configs.push_back(
        {.tile = {kTensorMemoryLanes, columns}, .prefersTcgen05 = true});
  // DeepGEMM swaps the operands for few rows, and for groups. That leaves few
  // tiles, so here a cluster may also split their K.
  for (int64_t rows : {16, 32, 64})
    for (int64_t split : {1, 2, 4})
      if (split == 1 || !work.isGrouped)
        configs.push_back({.tile = {rows, kTensorMemoryLanes},
                           .swapOperands = true,
                           .splitK = split,
                           .prefersTcgen05 = true});
  return configs;
}

SmallVector<Schedule, 0> nvidia::listTcgen05Schedules(StringRef hint,
                                                      const Workload &work,
                                                      const Target &target) {
  SmallVector<Schedule, 0> schedules;
  if (chooseTcgen05(work, target).empty())
    return schedules;
  for (const TileConfig &config : listTiles(work)) {
    Schedule s = completeSchedule(config, hint, work, target);
    if (usesTcgen05(s) && !errorToBool(checkSchedule(s, work, target)) &&
        !llvm::is_contained(schedules, s))
      schedules.push_back(s);
  }
  return schedules;
}

double nvidia::estimateTcgen05Time(const Schedule &s, const Workload &work,
                                   int64_t rows) {
  constexpr double kSms = 148, kCyclesPerUs = 1850, kDramBytesPerUs = 8e6;
  // For one SM and one cycle. An instruction takes 32 bytes of K.
  constexpr double kColumnsPerCycle = 2, kL2BytesPerCycle = 64;
  // Guesses, in cycles: for each column that is read out of tensor memory, to
  // finish a tile, and for each block that sends a partial tile.
  constexpr double kToPromote = 2, kToStore = 8, kPerTile = 1000,
                   kPerPart = 700;
  constexpr double kUsualSize = 4096, kUsualGroups = 16;

  auto real = [](int64_t count) { return static_cast<double>(count); };
  auto guess = [&](int64_t size) {
    return ShapedType::isDynamic(size) ? kUsualSize
                                       : real(std::max<int64_t>(size, 1));
  };
  double products = work.isGated ? 2 : 1,
         groups = work.isGrouped ? kUsualGroups : 1;
  double width = products * real(s.tile[1 - getStripAxis(s)]);
  double lhsBytes = real(countStageBytes(s, work, false)),
         rhsBytes = products * real(countStageBytes(s, work, true));
  double instructions = real(s.tileK * getOperandBits(s, work)) / 256;
  double perStage = std::max(instructions * width / kColumnsPerCycle,
                             (lhsBytes + rhsBytes) / kL2BytesPerCycle);
  if (promotesFromTensorMemory(s, work))
    perStage =
        std::max(perStage, real(s.tileK / s.getStep()) * width * kToPromote);

  double stages = guess(cast<ShapedType>(work.product.rhs.data.getType())
                            .getDimSize(kColumn)) /
                  real(s.tileK);
  double across = std::ceil(guess(work.columns) / real(s.tile[kColumn]));
  double waves = std::ceil(groups * std::ceil(real(rows) / real(s.tile[kRow])) *
                           across * real(s.splitK) / kSms);
  // With a second stage of totals, only the last tile's epilogue shows.
  bool hidesEpilogue = !promotesFromTensorMemory(s, work) &&
                       planTensorMemory(s, work).stages > 1 && s.persistent;
  double cycles = waves * std::ceil(stages / real(s.splitK)) * perStage +
                  (hidesEpilogue ? 1 : waves) * (kPerTile + width * kToStore +
                                                 real(s.splitK - 1) * kPerPart);
  return std::hypot(cycles / kCyclesPerUs,
                    groups * across * stages * rhsBytes / kDramBytesPerUs);
}
