// The schedules that the tuner times on a CPU.

#include "qgemm/Backend/Generic/CpuBackend.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

/// A CPU has no cost model, so its candidates each differ from the untuned
/// choice in one way: what stays in registers, or what stays in each cache.
static SmallVector<Schedule, 0> listNeighbours(const Schedule &start,
                                               int64_t rows) {
  SmallVector<Schedule, 0> neighbours;
  auto add = [&](auto change) {
    Schedule s = start;
    change(s);
    s.tile[kRow] = llvm::alignTo(s.tile[kRow], s.registers[kRow]);
    s.tile[kColumn] = llvm::alignTo(s.tile[kColumn],
                                    s.registers[kColumn] * s.vector[kColumn]);
    neighbours.push_back(s);
  };
  // As few tiles as before cover the rows, but with the least padding.
  int64_t tiles = llvm::divideCeilSigned(rows, start.tile[kRow]);
  add([&](Schedule &s) { s.tile[kRow] = llvm::divideCeilSigned(rows, tiles); });
  for (auto scale : {+[](int64_t size) { return size * 2; },
                     +[](int64_t size) { return (size + 1) / 2; }}) {
    if (scale(start.tile[kRow]) < 2 * rows)
      add([&](Schedule &s) { s.tile[kRow] = scale(s.tile[kRow]); });
    add([&](Schedule &s) { s.tile[kColumn] = scale(s.tile[kColumn]); });
    add([&](Schedule &s) { s.tileK = scale(s.tileK); });
    if (start.stages > 1)
      add([&](Schedule &s) { s.stages = scale(s.stages); });
  }
  add([](Schedule &s) { s.band *= 4; });
  // Other shapes for about as many accumulators.
  int64_t accumulators = start.registers[kRow] * start.registers[kColumn];
  for (int64_t vectors : {2, 4, 3, 8})
    add([&](Schedule &s) {
      s.registers = {std::clamp<int64_t>(accumulators / vectors, 1, rows),
                     vectors};
    });
  return neighbours;
}

SmallVector<Schedule, 0>
CpuBackend::listTuningCandidates(const Workload &, const Target &,
                                 const Variants &untuned, int64_t rows) const {
  SmallVector<Schedule, 0> schedules =
      listNeighbours(findSchedule(untuned, rows), rows);
  // What is best for other rows may be best here too.
  for (const Variant &variant : untuned)
    schedules.push_back(variant.schedule);
  return schedules;
}
