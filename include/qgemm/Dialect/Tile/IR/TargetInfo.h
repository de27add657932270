// A machine that qgemm compiles for: one row of a back end's table.

#ifndef QGEMM_DIALECT_TILE_IR_TARGETINFO_H
#define QGEMM_DIALECT_TILE_IR_TARGETINFO_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace mlir::qgemm {

namespace tile {
class Backend;
} // namespace tile

struct Target {
  bool isGpu() const { return computeCapability != 0; }
  /// Whether this process can execute a CPU target's code.
  bool runsOnHostCpu() const;

  llvm::StringRef name;
  const tile::Backend *backend;

  /// LLVM's name for the architecture, or empty for the host's.
  llvm::StringRef triple;
  /// LLVM's oldest processor of that architecture that can run the code.
  llvm::StringRef processor;
  /// LLVM's features, each after a `+`, with commas between them.
  llvm::StringRef features;

  /// Whether it has instructions that convert between f16 and f32.
  bool convertsF16 = false;
  /// Of a CPU.
  int64_t vectorBytes = 0, vectorRegisters = 0;
  /// The number by which the runtime tells which GPUs can load the code.
  int computeCapability = 0;
  bool runsOnNewerGpus = false;
};

} // namespace mlir::qgemm

#endif // QGEMM_DIALECT_TILE_IR_TARGETINFO_H
