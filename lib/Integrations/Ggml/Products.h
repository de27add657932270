// ggml's MUL_MAT and MUL_MAT_ID.

#ifndef QGEMM_LIB_INTEGRATIONS_GGML_PRODUCTS_H
#define QGEMM_LIB_INTEGRATIONS_GGML_PRODUCTS_H

#include "Buffer.h"

namespace mlir::qgemm::ggml {

/// Whether `op` is one of those, with operands that we take.
bool takesProduct(const ggml_tensor &op);
Failure computeProduct(const ggml_tensor &op);

} // namespace mlir::qgemm::ggml

#endif // QGEMM_LIB_INTEGRATIONS_GGML_PRODUCTS_H
