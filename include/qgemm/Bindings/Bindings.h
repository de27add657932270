// What the Python extension needs of the compiler. LLVM's and MLIR's symbols
// are hidden inside libQGemm.so, so none of their types appear here.

#ifndef QGEMM_BINDINGS_BINDINGS_H
#define QGEMM_BINDINGS_BINDINGS_H

#include "qgemm/Runtime/Runtime.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mlir::qgemm {
class Program;
namespace search {
struct Job;
} // namespace search
} // namespace mlir::qgemm

namespace mlir::qgemm::bindings {

/// Why something failed, or nothing if it did not.
using Failure = std::optional<std::string>;

/// An argument or a result.
struct Slot {
  std::string name;
  /// As MLIR spells it.
  std::string element;
  int64_t elementBytes = 0;
  int64_t rank = 0;
  /// Whether it is a result that `qgemm.pack` wrote: bytes, not numbers.
  bool isPacked = false;
};

/// A compiled function.
struct Function {
  std::shared_ptr<const Program> program;
  std::vector<Slot> arguments;
  std::vector<Slot> results;
  std::vector<std::string> warnings;
  bool runsOnGpu = false;
};

/// The storage that a target likes best for a matrix of weights.
struct PackedStorage {
  /// As `[r/32, c, r mod 32]`, with any word packing. Empty if plain is best.
  std::string layout;
  std::string encoding;
  int64_t constantZero = 0;
  int64_t rows = 0;
  int64_t rowBytes = 0;
};

/// `device` is a CUDA ordinal, which only a GPU target looks at.
QGEMM_EXPORT Failure compile(std::string_view source, std::string_view entry,
                             std::string_view target, std::string_view schedule,
                             int device, Function &function);

/// Tunes a function, given as for `compile`, for arguments of these shapes.
/// `show` gets each line of progress, and returns whether to go on. `path`
/// becomes that of the tuning file, unless there was no product to tune.
QGEMM_EXPORT Failure tune(std::string_view source, std::string_view entry,
                          std::string_view target, std::string_view schedule,
                          int device,
                          const std::vector<std::vector<int64_t>> &shapes,
                          const std::function<bool(const std::string &)> &show,
                          std::string &path);

/// The function's kernels, as `qgemm-run --explain` prints them.
QGEMM_EXPORT std::string explain(const Function &function);

/// Makes a call or a query.
QGEMM_EXPORT Failure call(const Function &function, QGemmCall &call);

/// Waits for all work on `device`.
QGEMM_EXPORT Failure synchronize(int device);

/// Launches a search of matrices on `device`, and does not wait.
QGEMM_EXPORT Failure launchSearch(const search::Job &job, int device,
                                  float *workspace, void *stream);

/// `element` and `encoding` are spelled as in IR.
QGEMM_EXPORT Failure findPackedStorage(std::string_view target, int device,
                                       std::string_view element,
                                       std::string_view encoding, int64_t rows,
                                       int64_t columns, PackedStorage &storage);

/// This initializes CUDA, if there is a driver.
QGEMM_EXPORT std::vector<std::string> listTargets();

/// Whether there is a CUDA driver that this process has not initialized.
QGEMM_EXPORT bool isCudaUninitialized();

} // namespace mlir::qgemm::bindings

#endif // QGEMM_BINDINGS_BINDINGS_H
