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
  Shape shape;
  /// In the file's mapping, at any alignment.
  StringRef bytes;
  std::string name;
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

/// The same, for what a parameter's elements were declared as.
StringRef getDtype(const Parameter &parameter);

/// A parameter's dense data.
StoredTensor toStored(const Parameter &parameter, ArrayRef<int64_t> shape,
                      const void *data);

/// Writes the first `arguments` tensors to one file and the rest to another,
/// each atomically. An empty path is skipped.
Error saveTensors(StringRef argumentsPath, StringRef resultsPath,
                  ArrayRef<StoredTensor> tensors, size_t arguments);

} // namespace mlir::qgemm::run

#endif // QGEMM_LIB_RUNNER_SAFETENSORS_H
