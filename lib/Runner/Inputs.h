// Finds a function's tensors in safetensors files.

#ifndef QGEMM_LIB_RUNNER_INPUTS_H
#define QGEMM_LIB_RUNNER_INPUTS_H

#include "SafeTensors.h"

namespace mlir::qgemm::run {

/// It must outlive the matrices that it gives, which may lie in its mappings.
class Inputs {
public:
  static Expected<Inputs> open(ArrayRef<std::string> paths);

  /// A matrix for each parameter that a file has, under the parameter's name or
  /// the one that a binding `ARG=TENSOR` gives. `values` are the parameters in
  /// the IR.
  Expected<SmallVector<std::optional<Matrix>>>
  read(ArrayRef<Parameter> parameters, ValueRange values,
       ArrayRef<std::string> bindings) const;

private:
  /// Null if no file has it.
  Expected<const StoredTensor *> find(const std::string &name) const;

  std::vector<TensorFile> files;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_INPUTS_H
