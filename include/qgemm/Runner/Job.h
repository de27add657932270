// One run of qgemm-run, from the IR file to the summary.

#ifndef QGEMM_RUNNER_JOB_H
#define QGEMM_RUNNER_JOB_H

#include "qgemm/Reference/Interpreter.h"
#include "qgemm/Runner/Summary.h"

namespace mlir::qgemm::run {

class WholeProgram;

/// The flags that matter once the program is compiled.
struct Job {
  struct Operands {
    /// The arguments, and then memory for the results.
    ArrayRef<Matrix> matrices;
    ArrayRef<reference::ProductSize> products;
  };

  Expected<Summary> perform(const Program &program) const;
  Expected<Summary> performWhole(WholeProgram &program) const;
  /// Gives `use` what `perform` would run on.
  Error withOperands(const Program &program,
                     function_ref<Error(const Operands &)> use) const;

  std::vector<std::string> dims, inputs, bindings;
  /// If set, these are the arguments' shapes, in place of `dims`.
  std::vector<std::vector<int64_t>> shapes;
  uint64_t seed;
  /// Files to write, if set.
  std::string output, argumentsOutput;
  /// If set, the results come from this file, and nothing is run.
  std::string savedResults;
  bool checks, benchmarks;
  reference::Fp8Sums fp8Sums;
  /// The products whose bits `savedResults` must have.
  reference::HopperSums hopperSums;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_RUNNER_JOB_H
