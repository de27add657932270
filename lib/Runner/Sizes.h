// Settles the dynamic sizes of a function's arguments.

#ifndef QGEMM_LIB_RUNNER_SIZES_H
#define QGEMM_LIB_RUNNER_SIZES_H

#include "qgemm/Runner/Common.h"

#include <map>

namespace mlir::qgemm::run {

/// For a size that neither `--dim` nor an input gives.
inline constexpr int64_t kDefaultSize = 128;

struct Sizes {
  /// The value of each name in `qgemm.dims`.
  std::map<std::string, int64_t> named;
  /// Of each argument.
  SmallVector<Shape> shapes;
  /// A sentence for each size that had to be chosen.
  std::vector<std::string> choices;
};

/// `dims` are the `NAME=SIZE` flags, and `given` the shapes that files hold.
Expected<Sizes> resolveSizes(ArrayRef<Parameter> arguments,
                             ArrayRef<std::optional<Shape>> given,
                             ArrayRef<std::string> dims);

/// Says what had to be chosen, and with `hasInputs` what is seeded.
void printNotes(const Sizes &sizes, ArrayRef<Parameter> arguments,
                ArrayRef<std::optional<Shape>> given, bool hasInputs);

/// Fails unless the process can have that many bytes. The kernel would grant
/// them, and kill us when we touched them.
Error checkAvailable(double bytes);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_SIZES_H
