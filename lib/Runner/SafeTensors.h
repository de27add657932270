// Reads and writes safetensors files.

#ifndef QGEMM_LIB_RUNNER_SAFETENSORS_H
#define QGEMM_LIB_RUNNER_SAFETENSORS_H

#include "qgemm/Runner/Common.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>

namespace mlir::qgemm::run {

struct StoredTensor {
  /// As `F8_E4M3`.
  StringRef dtype;
  unsigned elementBits;
  /// It counts elements, also where they are narrower than a byte.
  SmallVector<int64_t, 2> shape;
  /// In the file's mapping, at any alignment.
  StringRef bytes;
};

struct TensorFile {
  /// Maps the file and validates its whole header. No data is read.
  static Expected<TensorFile> open(StringRef path);
  static Expected<TensorFile>
  parse(std::unique_ptr<llvm::MemoryBuffer> mapping);

  std::string path;
  std::unique_ptr<llvm::MemoryBuffer> mapping;
  std::map<std::string, StoredTensor> tensors;
};

/// The format's name for an element type, or nothing if it has none.
StringRef getDtype(Type type);

/// Writes dense matrices under their parameters' names, atomically.
Error writeTensorFile(StringRef path, ArrayRef<Parameter> parameters,
                      ArrayRef<Matrix> matrices);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_SAFETENSORS_H
