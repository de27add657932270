// Reads the IR that a tool is given, which may be a front end's.

#ifndef QGEMM_RUNNER_LOAD_H
#define QGEMM_RUNNER_LOAD_H

#include "qgemm/Runner/Common.h"

namespace mlir::qgemm::run {

struct LoadOptions {
  std::string file, entry;
  /// Safetensors files, whose tensors become constants.
  std::vector<std::string> weights;
  bool quantizesActivations = false;
  /// Leaves the function as it is written.
  bool isVerbatim = false;
};

struct Loaded {
  /// Set if the function has other ops than kernels can take.
  std::unique_ptr<Source> wholeProgram;
  /// Otherwise this holds the function.
  std::unique_ptr<llvm::MemoryBuffer> text;
};

/// Unless the function is in our dialect already, this inlines its calls, binds
/// its weights and raises its products. Remarks go to standard error.
Expected<Loaded> load(const LoadOptions &options);

} // namespace mlir::qgemm::run

#endif // QGEMM_RUNNER_LOAD_H
