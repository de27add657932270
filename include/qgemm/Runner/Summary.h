// What one run of qgemm-run found, as text or as JSON.

#ifndef QGEMM_RUNNER_SUMMARY_H
#define QGEMM_RUNNER_SUMMARY_H

#include "qgemm/Reference/Checker.h"
#include "qgemm/Runner/Invocation.h"

#include <map>
#include <set>

namespace mlir::qgemm::run {

struct Benchmark {
  Timing timing;
  /// Of one call. The bytes are those of the arguments and the results.
  double operations, bytes;
};

/// One result of a region of a whole program, over all calls of the region.
struct RegionCheck {
  Parameter result;
  reference::Comparison worst;
  int64_t calls = 0;
};

struct Summary {
  bool passed() const;
  void printText(raw_ostream &stream) const;
  void printJson(raw_ostream &stream) const;

  const Program &program;
  std::map<std::string, int64_t> sizes;
  SmallVector<Shape> resultShapes;
  bool explains = false;
  /// The GPU kernels that the call chose, as indices in the report.
  std::set<int32_t> launched;
  /// One for each result.
  std::optional<SmallVector<reference::Comparison>> comparisons;
  /// For a whole program, in place of those.
  std::optional<std::map<std::string, RegionCheck>> regionChecks;
  std::optional<Benchmark> benchmark;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_RUNNER_SUMMARY_H
