#include "Products.h"

#include <algorithm>
#include <utility>

using namespace mlir::qgemm;
using namespace mlir::qgemm::ggml;

static constexpr int32_t kNoExpert = -1;

template <typename Element>
static Element *getRow(const ggml_tensor &tensor, int64_t i1, int64_t i2 = 0,
                       int64_t i3 = 0) {
  return reinterpret_cast<Element *>(static_cast<char *>(tensor.data) +
                                     i1 * tensor.nb[1] + i2 * tensor.nb[2] +
                                     i3 * tensor.nb[3]);
}

static Rows getRows(const ggml_tensor &tensor, int64_t i1, int64_t i2 = 0,
                    int64_t i3 = 0) {
  return {getRow<float>(tensor, i1, i2, i3),
          static_cast<int64_t>(tensor.nb[1] / sizeof(float))};
}

static bool hasRowsOfF32(const ggml_tensor &tensor) {
  return tensor.type == GGML_TYPE_F32 && tensor.nb[0] == sizeof(float);
}

bool ggml::takesProduct(const ggml_tensor &op) {
  if (op.op != GGML_OP_MUL_MAT && op.op != GGML_OP_MUL_MAT_ID)
    return false;
  // Weights in another's buffer would have to be repacked on every call.
  const ggml_tensor &weights = *op.src[0];
  return (!weights.buffer || isOurs(weights.buffer->buft)) &&
         findKernels(weights) && hasRowsOfF32(*op.src[1]) && hasRowsOfF32(op);
}

static Failure multiply(const ggml_tensor &op, Kernels &kernels,
                        const uint8_t *packed) {
  const ggml_tensor &weights = *op.src[0], &x = *op.src[1];
  if (countMatrices(weights) == 1 && ggml_is_contiguous(&x) &&
      ggml_is_contiguous(&op))
    return kernels.multiply({getRow<float>(x, 0), x.ne[0]}, ggml_nrows(&x),
                            packed, {getRow<float>(op, 0), op.ne[0]});
  for (int64_t i3 = 0; i3 < op.ne[3]; ++i3) {
    for (int64_t i2 = 0; i2 < op.ne[2]; ++i2) {
      // Neighbouring matrices of activations share one of weights.
      int64_t matrix = i3 / (op.ne[3] / weights.ne[3]) * weights.ne[2] +
                       i2 / (op.ne[2] / weights.ne[2]);
      if (Failure failure = kernels.multiply(
              getRows(x, 0, i2, i3), x.ne[1],
              packed + matrix * kernels.countBytes(), getRows(op, 0, i2, i3)))
        return failure;
    }
  }
  return std::nullopt;
}

/// Row `slot` of each token is multiplied by the expert that `ids` gives it.
static Failure multiplyByExperts(const ggml_tensor &op, Kernels &kernels,
                                 const uint8_t *packed) {
  const ggml_tensor &weights = *op.src[0], &x = *op.src[1], &ids = *op.src[2];
  int64_t depth = x.ne[0], width = op.ne[0];
  // Each expert's inputs, with where their results go.
  std::vector<std::vector<std::pair<float *, float *>>> routes(weights.ne[2]);
  for (int64_t token = 0; token < ids.ne[1]; ++token) {
    for (int64_t slot = 0; slot < ids.ne[0]; ++slot) {
      int32_t expert = *reinterpret_cast<const int32_t *>(
          getRow<char>(ids, token) + slot * ids.nb[0]);
      auto *result = getRow<float>(op, slot, token);
      if (expert == kNoExpert)
        std::fill_n(result, width, 0.0F);
      else if (expert < 0 || expert >= weights.ne[2])
        return "there is no expert " + std::to_string(expert);
      else
        routes[expert].emplace_back(getRow<float>(x, slot % x.ne[1], token),
                                    result);
    }
  }

  std::vector<float> inputs, results;
  for (const auto &rows : routes) {
    const uint8_t *own = std::exchange(packed, packed + kernels.countBytes());
    if (rows.empty())
      continue;
    inputs.clear();
    for (auto [input, result] : rows)
      inputs.insert(inputs.end(), input, input + depth);
    results.resize(std::max(results.size(), rows.size() * width));
    if (Failure failure =
            kernels.multiply({inputs.data(), depth}, std::ssize(rows), own,
                             {results.data(), width}))
      return failure;
    for (size_t i = 0; i < rows.size(); ++i)
      std::copy_n(&results[i * width], width, rows[i].second);
  }
  return std::nullopt;
}

Failure ggml::computeProduct(const ggml_tensor &op) {
  const ggml_tensor &weights = *op.src[0];
  Kernels &kernels = *findKernels(weights);
  const auto *packed = static_cast<const uint8_t *>(weights.data);
  // A graph's own input has no buffer yet when its product is given to us.
  std::vector<uint8_t> copy;
  if (!isPrepacked(weights)) {
    copy.resize(countMatrices(weights) * kernels.countBytes());
    if (Failure failure = pack(weights, weights.data, copy.data()))
      return failure;
    packed = copy.data();
  }
  return (op.op == GGML_OP_MUL_MAT ? multiply : multiplyByExperts)(op, kernels,
                                                                   packed);
}
