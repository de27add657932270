// What a user can say about how a function is compiled.

#ifndef QGEMM_COMPILE_OPTIONS_H
#define QGEMM_COMPILE_OPTIONS_H

#include <optional>
#include <string>

namespace mlir::qgemm {

struct CompileOptions {
  /// The function. It may be empty if there is one public function.
  std::string entry;
  /// Any target name, `auto`, `cuda` and `reference` included.
  std::string target = "auto";
  /// If given, it becomes the `qgemm.schedule` of every matmul.
  std::string schedule;
  /// Use buildEmulationPipeline, so that any target runs on this CPU.
  bool emulate = false;
  /// The CUDA ordinal of the GPU to compile for and to run on.
  int device = 0;
  /// The text of a tuning file. The default is what the user's own one holds.
  std::optional<std::string> tuning;
  bool usesCache = true;
};

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_OPTIONS_H
