// Checks and times several compilations of one function, on the same tensors.

#ifndef QGEMM_LIB_TUNING_TRIAL_H
#define QGEMM_LIB_TUNING_TRIAL_H

#include "qgemm/Reference/Checker.h"
#include "qgemm/Runner/Invocation.h"

#include <map>

namespace mlir::qgemm::run {

class Trial {
public:
  /// `matrices` are the arguments and then the results.
  Trial(ArrayRef<Matrix> matrices, reference::Fp8Sums fp8Sums)
      : matrices(matrices), fp8Sums(fp8Sums) {}

  /// Whether every element of every result is right.
  Expected<bool> check(const Program &program);
  /// The seconds of one call. On a GPU its operands are not in L2.
  Expected<double> time(const Program &program) const;

private:
  Expected<Invocation> prepare(const Program &program) const;

  ArrayRef<Matrix> matrices;
  reference::Fp8Sums fp8Sums;
  /// By a hash of the results. The reference is slow, and many schedules give
  /// the same bytes.
  std::map<std::string, bool> verdicts;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_TUNING_TRIAL_H
