// Finds a function's tensors in safetensors files.

#ifndef QGEMM_LIB_RUNNER_INPUTS_H
#define QGEMM_LIB_RUNNER_INPUTS_H

#include "SafeTensors.h"

namespace mlir::qgemm::run {

/// It must outlive the matrices that it gives, which may lie in its mappings.
class Inputs {
public:
  static Expected<Inputs> open(ArrayRef<std::string> paths);

  /// Null if no file has it.
  Expected<const StoredTensor *> find(const std::string &name) const;
  /// The same for each parameter, under its name or the one that a binding
  /// `ARG=TENSOR` gives.
  Expected<SmallVector<const StoredTensor *>>
  findAll(ArrayRef<Parameter> parameters, ArrayRef<std::string> bindings) const;

  /// Those tensors as matrices. `values` are the parameters in the IR.
  Expected<SmallVector<std::optional<Matrix>>>
  read(ArrayRef<Parameter> parameters, ValueRange values,
       ArrayRef<std::string> bindings) const;

private:
  std::vector<TensorFile> files;
};

/// Fails unless the tensor has the parameter's rank, sizes and elements. One of
/// under 8 bits takes a byte.
Error checkFit(const StoredTensor &tensor, const Parameter &parameter);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_INPUTS_H
