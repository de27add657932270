// All that compiling a function for this process yields.

#ifndef QGEMM_LIB_JIT_BINARY_H
#define QGEMM_LIB_JIT_BINARY_H

#include "qgemm/Compile/CodeGen.h"
#include "qgemm/Dialect/Tile/Transforms/Assembler.h"
#include "qgemm/Jit/Program.h"

namespace mlir::qgemm {

struct Binary {
  /// The parts of a cache entry that holds it and its compiler's warnings.
  std::vector<std::string> store(ArrayRef<std::string> warnings) const;
  /// Gives nothing unless the parts are like those of `store`.
  static std::optional<Binary> restore(std::vector<std::string> parts,
                                       std::vector<std::string> &warnings);

  /// The host's code.
  std::string object;
  /// A cubin or PTX for each GPU kernel, in the order of their numbers.
  std::vector<std::string> images;
  llvm::json::Array report;
  /// If there are any, the images are empty, and these make them on demand.
  std::vector<CodeJob> kernelJobs;
};

/// What a Binary is made from.
struct Recipe {
  /// Takes it from the disk cache, or else compiles it and puts it there.
  /// Either way, the source gets the compiler's warnings.
  llvm::Expected<Binary> obtain() const;

  /// The text that `source` was parsed from.
  llvm::MemoryBufferRef text;
  Source &source;
  /// Its `tuning` is set, so that the key and the code agree on that.
  CompileOptions options;
  const Target &target;
  /// Null unless a GPU runs the kernels.
  const Device *device;
  /// Without it, images are PTX.
  std::shared_ptr<tile::Assembler> assembler;
};

} // namespace mlir::qgemm

#endif // QGEMM_LIB_JIT_BINARY_H
