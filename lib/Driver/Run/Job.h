// One run of qgemm-run, from the IR file to the summary.

#ifndef QGEMM_LIB_DRIVER_RUN_JOB_H
#define QGEMM_LIB_DRIVER_RUN_JOB_H

#include "Summary.h"

namespace mlir::qgemm::run {

/// The flags that matter once the program is compiled.
struct Job {
  Expected<Summary> perform(const Program &program) const;

  std::vector<std::string> dims, inputs, bindings;
  uint64_t seed;
  /// Files to write, if set.
  std::string output, argumentsOutput;
  /// If set, the results come from this file, and nothing is run.
  std::string savedResults;
  bool checks, benchmarks;
  reference::Fp8Sums fp8Sums;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_DRIVER_RUN_JOB_H
