// The compiled functions for weights of one GGUF type and shape.

#ifndef QGEMM_LIB_INTEGRATIONS_GGML_KERNELS_H
#define QGEMM_LIB_INTEGRATIONS_GGML_KERNELS_H

#include "qgemm/Bindings/Bindings.h"
#include "qgemm/Formats/Gguf.h"

#include <mutex>

namespace mlir::qgemm::ggml {

using bindings::Failure;

/// Rows of f32 that are `stride` numbers apart.
struct Rows {
  float *data;
  int64_t stride;
};

/// A prepacked matrix is its parts, one after another. Each function is
/// compiled at its first use, and any thread may call any.
class Kernels {
public:
  /// It lives as long as the process.
  static Kernels &get(const gguf::Type &type, int64_t rows, int64_t columns);
  Kernels(const gguf::Type &type, int64_t rows, int64_t columns);

  /// The size of a prepacked matrix, which is a multiple of a cache line.
  int64_t countBytes() const { return bytes; }

  Failure pack(const uint8_t *blocks, uint8_t *packed);
  Failure unpack(const uint8_t *packed, uint8_t *blocks);
  /// `y = x * weights^T`, with `x` rounded to blocks of int8.
  Failure multiply(Rows x, int64_t count, const uint8_t *packed, Rows y);

private:
  /// Rows are repacked in bands of this many, which stay in cache. Every CPU's
  /// panel divides it.
  static constexpr int64_t kBandRows = 64;

  struct Part {
    const gguf::Part &part;
    std::string layout;
    /// Where it starts, and its size in a band.
    int64_t offset, bandBytes;
    /// A panel is a row of storage.
    int64_t panelRows, panelBytes;
  };
  struct Lazy {
    std::once_flag once;
    Failure failure;
    bindings::Function function;
  };

  std::string spellMatrix(const Part &part, int64_t height) const;
  std::string spellStorage(const Part &part, int64_t height,
                           bool isPacked) const;
  QGemmTensor describe(const Part &part, const uint8_t *data, int64_t height,
                       bool isPacked) const;
  std::string writeRepack(bool packs) const;
  std::string writeMultiply() const;
  Failure repack(bool packs, uint8_t *blocks, uint8_t *packed);

  const gguf::Type &type;
  int64_t rows, columns, bytes = 0;
  std::vector<Part> parts;
  /// Why the target has no layout for the parts.
  Failure failure;
  Lazy packer, unpacker, multiplier;
};

} // namespace mlir::qgemm::ggml

#endif // QGEMM_LIB_INTEGRATIONS_GGML_KERNELS_H
