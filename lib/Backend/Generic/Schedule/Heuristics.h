// What choosing and checking a CPU's schedule share.

#ifndef QGEMM_LIB_BACKEND_GENERIC_SCHEDULE_HEURISTICS_H
#define QGEMM_LIB_BACKEND_GENERIC_SCHEDULE_HEURISTICS_H

#include "qgemm/Backend/Generic/CpuBackend.h"

namespace mlir::qgemm::tile::generic {

/// The rows of a tile that is multiplied by table lookup. Their i16
/// accumulators fill a cache line.
inline constexpr int64_t kTableRows = 32;

/// In a tile that is no wider, activations that need no decoding are read too
/// few times to be worth a copy.
inline constexpr int64_t kMostUnstagedColumns = 64;

/// The K step of an instruction whose operands cannot carry scales, or 0.
int64_t getForcedK(Instruction instruction, const Product &product);

/// The columns of the result that one accumulator holds.
int64_t getColumnsPerVector(const Schedule &s);

/// The vectors across a register tile of `rows` rows. Where weights come
/// straight from memory, a lower tile is wider, so that they stream in order.
int64_t countVectors(const Schedule &s, int64_t rows);

/// Whether two accumulators take turns at each fragment of a register tile of
/// `rows` rows. With so few fragments, each FMA would wait for the one before.
bool sumsInTwoChains(const Schedule &s, int64_t rows, int64_t vectorRegisters);

/// `instruction` is the one that the schedule names, at any width.
llvm::Error checkSchedule(const CpuBackend &backend, Instruction instruction,
                          const Schedule &s, const Workload &work,
                          const Target &target);

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_LIB_BACKEND_GENERIC_SCHEDULE_HEURISTICS_H
