// The back end's memory. Quantized weights are prepacked as they are written,
// and every other tensor is stored as ggml stores it.

#ifndef QGEMM_LIB_INTEGRATIONS_GGML_BUFFER_H
#define QGEMM_LIB_INTEGRATIONS_GGML_BUFFER_H

#include "Kernels.h"

#include <ggml-backend-impl.h>

namespace mlir::qgemm::ggml {

/// Defined in Device.cpp.
ggml_backend_dev_t getDevice();

/// Its buffers count as the host's, so that ggml's CPU back end reads our
/// results without a copy. One that gets a prepacked tensor changes to a type
/// that does not, and ggml then reads it only through `get_tensor`.
ggml_backend_buffer_type_t getBufferType();
/// Whether it is either of those.
bool isOurs(ggml_backend_buffer_type_t type);

/// Null unless the tensor is whole matrices of a type that we take.
Kernels *findKernels(const ggml_tensor &tensor);
bool isPrepacked(const ggml_tensor &tensor);

/// The matrices in a tensor.
inline int64_t countMatrices(const ggml_tensor &tensor) {
  return tensor.ne[2] * tensor.ne[3];
}

/// Prepacks all of them from `blocks`.
Failure pack(const ggml_tensor &tensor, const void *blocks, void *packed);

} // namespace mlir::qgemm::ggml

#endif // QGEMM_LIB_INTEGRATIONS_GGML_BUFFER_H
