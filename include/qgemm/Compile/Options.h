// What a user can say about how a function is compiled.

#ifndef QGEMM_COMPILE_OPTIONS_H
#define QGEMM_COMPILE_OPTIONS_H

#include <cstdint>
#include <optional>
#include <string>

namespace mlir::qgemm {

/// Running a GPU target's PTX in the simulator, on the host's memory.
struct Simulation {
  /// For the order of warps and of asynchronous operations.
  uint64_t seed = 0;
  /// If set, the kernels come from this text in place of the compiler's.
  std::optional<std::string> ptx;
};

struct CompileOptions {
  /// The function. It may be empty if there is one public function.
  std::string entry;
  /// Any target name, `auto`, `cuda` and `reference` included.
  std::string target = "auto";
  /// If given, it becomes the `qgemm.schedule` of every matmul.
  std::string schedule;
  /// Use buildEmulationPipeline, so that any target runs on this CPU.
  bool emulate = false;
  std::optional<Simulation> simulation;
  /// The CUDA ordinal of the GPU to compile for and to run on.
  int device = 0;
  /// The text of a tuning file. The default is what the user's own one holds.
  std::optional<std::string> tuning;
  bool usesCache = true;
};

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_OPTIONS_H
