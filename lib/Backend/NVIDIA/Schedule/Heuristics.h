// The parts of choosing a GPU's schedule, by source file.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_HEURISTICS_H
#define QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_HEURISTICS_H

#include "../IR/Dialect.h"
#include "Block.h"
#include "OperandTypes.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Schedule/Rules.h"

namespace mlir::qgemm::tile::nvidia {

/// FP8 tensor cores drop low bits, so their accumulators are promoted to f32
/// after this much of K.
inline constexpr int64_t kPromotionInterval = 128;
/// Four lanes trade for 8 columns each, to fill words with narrow elements.
inline constexpr int64_t kPackedColumns = 32;

// Arithmetic.cpp: what is multiplied, and where the scales go.

OperandKind chooseOperands(const Workload &work, const Target &target);
/// Given the operands and the tile's rows.
bool chooseFold(const Schedule &s, const Workload &work);
/// Given those, and the folding.
int64_t chooseStep(const Schedule &s, const Workload &work);
int64_t getOperandBits(const Schedule &s, const Workload &work);
/// Whether the instruction takes a side just as it is stored.
bool isReady(const Schedule &s, const Workload &work, bool isRhs);
/// The tiles that a side is decoded into.
int64_t countTerms(const Schedule &s, const Workload &work, bool isRhs);
/// Whether a step has a partial accumulator of its own, rather than adding to
/// the total.
bool hasPartialAccumulators(const Schedule &s, const Workload &work);
std::optional<DecodedForm> chooseDecodedForm(const Workload &work,
                                             const Target &target);
void checkArithmetic(Rules &rules, const Schedule &s, const Workload &work,
                     const Target &target);

// SharedBuffers.cpp and Resources.cpp.

/// What one stage of a side takes, with its scales and zero points.
int64_t countStageBytes(const Schedule &s, const Workload &work, bool isRhs);
int64_t countSharedBytes(const Schedule &s, const Workload &work);
/// An upper bound, for a thread.
int64_t countRegisters(const Schedule &s, const Workload &work);
int64_t getSharedLimit(const Schedule &s, const Target &target);

// Check.cpp.

llvm::Error checkSchedule(const Schedule &s, const Workload &work,
                          const Target &target);

// Defaults.cpp.

/// The choices from which the rest of a schedule follows.
struct TileConfig {
  Point tile = {1, 1};
  bool swapOperands = false;
  int64_t splitK = 1, cluster = 1, blocks = 1;
  /// Whether the instruction is `tcgen05`, unless a hint names another.
  bool prefersTcgen05 = false;
  /// Whether `mma.sync` takes the place of `wgmma`, with the same producer.
  bool prefersMmaSync = false;
  bool pingPong = false;
  int64_t streamK = 0;
};

/// `hint` must be one that Schedule::update() accepts. It has the last word.
Schedule completeSchedule(const TileConfig &config, StringRef hint,
                          const Workload &work, const Target &target);

// Waves.cpp.

/// Adds to `configs` their forms with stream-K, and those with ping-pong.
void addWaveConfigs(SmallVectorImpl<TileConfig> &configs, StringRef hint,
                    const Workload &work, const Target &target);

// Select.cpp, most of which Backend.h describes.

/// All those that a default is chosen from.
SmallVector<Schedule, 0> listSchedules(const Workload &work,
                                       const Target &target);
llvm::Expected<Variants> scheduleMatmul(const Workload &work,
                                        const Target &target, StringRef hint);
llvm::Expected<Schedule> scheduleElementwise(const Layout &layout,
                                             unsigned elementBits,
                                             int64_t block,
                                             const Target &target);
std::optional<Schedule> scheduleReordering(const Layout &source, int64_t block,
                                           const Target &target);
Schedule scheduleReduction(int64_t length, const Target &target);
SmallVector<Schedule, 0> listCandidates(const Workload &work,
                                        const Target &target, int64_t rows);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_SCHEDULE_HEURISTICS_H
