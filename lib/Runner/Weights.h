// Takes a program's weights from safetensors files.

#ifndef QGEMM_LIB_RUNNER_WEIGHTS_H
#define QGEMM_LIB_RUNNER_WEIGHTS_H

#include "qgemm/Runner/Load.h"

namespace mlir::qgemm::run {

/// Makes constants of the immutable globals and the resources that the function
/// reads, and of the arguments that a file of `options.weights` has by name.
LogicalResult bindWeights(func::FuncOp function, const LoadOptions &options);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_WEIGHTS_H
