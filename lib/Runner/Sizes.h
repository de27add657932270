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
  SmallVector<Extents> shapes;
  /// A sentence for each size that had to be chosen.
  std::vector<std::string> choices;
};

/// `dims` are the `NAME=SIZE` flags, and `given` the arguments that files hold.
Expected<Sizes> resolveSizes(ArrayRef<Parameter> arguments,
                             ArrayRef<std::optional<Matrix>> given,
                             ArrayRef<std::string> dims);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_SIZES_H
