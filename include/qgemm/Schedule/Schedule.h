// Every choice that shapes a kernel, as data. Heuristics, the tuner and users
// write it, and the passes only read it. docs/targets.md describes its text.

#ifndef QGEMM_SCHEDULE_SCHEDULE_H
#define QGEMM_SCHEDULE_SCHEDULE_H

#include "qgemm/Layout/Layout.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm {

/// The type that a tensor core multiplies. Other elements are decoded to it.
enum class OperandKind : uint8_t { Fp8, Int8, Bf16, F16 };

/// How data moves between memory and the instruction.
enum class CopyMethod : uint8_t {
  /// Straight to or from registers.
  Direct,
  /// Through a buffer, by ordinary loads and stores of any alignment.
  Plain,
  /// Through shared memory, by each thread's asynchronous copies.
  Async,
  /// Through shared memory, by a copy engine that moves whole tiles.
  Bulk
};

/// How a kernel computes two matmuls of the same activations.
enum class Gating : uint8_t {
  /// It has one matmul.
  None,
  /// In one K loop, from one load of the activations.
  Together,
  /// The same, but the two weights take turns in the stages of one pipeline.
  Shared,
  /// In two K loops. The first accumulator waits in memory meanwhile.
  TwoPass
};

/// What a warp does while its asynchronous MMA runs.
enum class Overlap : uint8_t {
  None,
  /// It decodes the next step's operand.
  Decoding,
  /// It also issues the next step's MMA, which then runs beside the promotion.
  Mma
};

struct Schedule {
  /// Whether `text` is a schedule in another version's notation.
  static bool isStale(llvm::StringRef text);
  /// Sets the fields that `text` names, as in `v1:tile=128x128x128,stages=4`.
  llvm::Error update(llvm::StringRef text);
  /// Whether `text`, which update() accepts, sets the field.
  static bool names(llvm::StringRef text, llvm::StringRef field);

  enum class Fields : uint8_t {
    /// Those that affect this kind of kernel.
    Relevant,
    /// Also any other that does not have its default value.
    All
  };
  std::string str(Fields fields = Fields::Relevant) const;
  /// With its default value in each field that does not affect the kernel.
  /// Fails if another has a value that update() would refuse.
  llvm::Expected<Schedule> normalized() const;

  bool isMatmul() const { return !instruction.empty(); }
  /// Whether `instruction` names that attribute.
  template <typename InstructionAttr>
  bool uses() const {
    return instruction == InstructionAttr::getMnemonic();
  }
  bool isForGpu() const { return warps != Point{0, 0}; }
  /// With shared buffers a stage is one weight's tile, and a K step takes two.
  int64_t getLhsStages() const {
    return gating == Gating::Shared ? (stages + 1) / 2 : stages;
  }
  int64_t getClusterSize() const { return cluster * splitK; }
  int64_t countConsumers() const { return pingPong ? 2 : 1; }
  int64_t getStep() const { return step ? step : tileK; }
  bool operator==(const Schedule &) const = default;

  /// The mnemonic of an instruction attribute, or empty if there is no matmul.
  std::string instruction;
  /// The part of the result that one task computes.
  Point tile = {1, 1};
  /// The K of one iteration of the main loop.
  int64_t tileK = 1;
  /// Tiles are rasterized in bands that are this many tiles wide.
  int64_t band = 1;
  /// The elements that a thread handles at once.
  Point vector = {1, 1};
  CopyMethod copy = CopyMethod::Direct;
  Gating gating = Gating::None;
  /// The K tiles that shared memory, or a CPU's packing buffers, hold.
  int64_t stages = 1;
  /// Whether scales are applied in decoding even where they could be applied to
  /// an accumulator: on a GPU the weights' that vary along K, and on a CPU all.
  bool foldScales = false;

  /// On a CPU, the rows and vectors of accumulators that stay in registers.
  Point registers = {1, 1};

  // The rest is for GPUs.

  /// How the warps that compute divide the tile.
  Point warps = {0, 0};
  /// The blocks that share one multicast load of the activations.
  int64_t cluster = 1;
  /// Whether producer warps copy while consumer warps compute.
  bool warpSpecialized = false;
  /// Whether a block goes on to further tiles.
  bool persistent = false;
  OperandKind operands = OperandKind::Fp8;
  /// The K after which a partial accumulator is promoted into the total. It
  /// divides `tileK`, and 0 stands for `tileK`.
  int64_t step = 0;
  /// Whether a partial accumulator is kept in f16.
  bool f16Accumulators = false;
  /// Whether the weights are the instruction's first operand.
  bool swapOperands = false;
  /// Whether two consumers, each of `warps`, take a block's tiles in turn.
  bool pingPong = false;
  /// The blocks among which stream-K shares out the last wave, or 0.
  int32_t streamK = 0;
  /// The blocks of a cluster that share a tile's K.
  int64_t splitK = 1;
  /// How results are stored.
  CopyMethod store = CopyMethod::Direct;
  int64_t producerWarps = 4;
  /// The blocks that must fit on a multiprocessor together.
  int64_t blocks = 1;
  /// Whether the kernel starts before the stream's previous one has ended.
  bool dependentLaunch = false;
  /// The K tiles of weights that it prefetches into L2 in the meantime.
  int64_t prefetch = 0;
  /// Whether L2 is told that the weights will not be read again.
  bool evictFirst = false;
  /// The factor by which the main loop is unrolled.
  int64_t unroll = 1;
  Overlap overlap = Overlap::None;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM's hashing looks for it.
llvm::hash_code hash_value(const Schedule &schedule);

} // namespace mlir::qgemm

#endif // QGEMM_SCHEDULE_SCHEDULE_H
