// A program with its tensors in place, on the CPU or on a GPU.

#ifndef QGEMM_RUNNER_INVOCATION_H
#define QGEMM_RUNNER_INVOCATION_H

#include "qgemm/Jit/Program.h"
#include "qgemm/Runner/Common.h"

namespace mlir::qgemm::run {

/// The arguments of a query, from the shapes of their matrices.
std::vector<QGemmTensor> describeShapes(const Program &program,
                                        ArrayRef<Extents> argumentShapes);
/// The arguments and the results, each with its own rank.
std::vector<QGemmTensor> describeMatrices(const Program &program,
                                          ArrayRef<Matrix> matrices);

struct Needs {
  SmallVector<Extents> resultShapes;
  int64_t workspaceBytes;
};

/// Checks the arguments' shapes, before any memory is taken.
Expected<Needs> query(const Program &program, ArrayRef<Extents> argumentShapes);

struct Timing {
  /// The median time of one call.
  double seconds;
  int64_t calls;
};

/// The seconds that `count` calls take on the CPU.
Expected<double> timeCalls(const Program &program, QGemmCall &call,
                           int64_t count);
/// `timeBatch` gives the seconds of as many calls as it is told.
Expected<Timing> timeBatches(function_ref<Expected<double>(int64_t)> timeBatch);

class Invocation {
public:
  /// `matrices` are the arguments and then the results. The results and the
  /// workspace start as all ones, which is NaN, to expose a missing write.
  static Expected<Invocation> create(const Program &program,
                                     ArrayRef<Matrix> matrices,
                                     int64_t workspaceBytes);

  /// Calls the program once, and leaves its results in the host's matrices.
  Error run();
  /// Calls it, and does not wait for a GPU.
  Error launch(int64_t count, void *stream = nullptr);
  /// Times calls that follow each other, so what fits stays in the caches.
  Expected<Timing> time();

private:
  Invocation(const Program &program, ArrayRef<Matrix> matrices)
      : program(program), matrices(matrices) {}

  /// The target's address for host memory, which a GPU gets a copy of.
  Expected<void *> place(void *host, int64_t bytes);

  const Program &program;
  SmallVector<Matrix> matrices;
  std::optional<Matrix> hostWorkspace;
  /// On a GPU, one for each matrix and then the workspace.
  std::vector<DeviceBuffer> buffers;
  std::vector<QGemmTensor> tensors;
  QGemmCall call = {};
};

} // namespace mlir::qgemm::run

#endif // QGEMM_RUNNER_INVOCATION_H
