// Times the schedules that suit each product of a function, and stores the
// fastest in the tuning file.

#ifndef QGEMM_TUNING_TUNER_H
#define QGEMM_TUNING_TUNER_H

#include "qgemm/Runner/Job.h"

namespace mlir::qgemm::run {

struct Tuner {
  /// Returns how many products it tuned. `program` came from `text` and
  /// `options`, and `job` gives its arguments.
  Expected<int64_t> tune(const Program &program, const Job &job) const;

  llvm::MemoryBufferRef text;
  CompileOptions options;
  /// Shows a line of progress. An error ends the tuning.
  function_ref<Error(const std::string &)> show;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_TUNING_TUNER_H
