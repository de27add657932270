// The machines that qgemm compiles for.

#ifndef QGEMM_TARGET_TARGET_H
#define QGEMM_TARGET_TARGET_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>

namespace mlir::qgemm {

/// The instruction that a CPU multiplies bytes with.
enum class ByteDot : uint8_t { None, Maddubs, Vnni };

/// What the passes know of a machine.
struct Target {
  bool isGpu() const { return computeCapability != 0; }
  /// Whether this process can execute a CPU target's code.
  bool runsOnHostCpu() const;

  llvm::StringRef name;
  /// LLVM's features, as `+avx2,+fma` or `+ptx84`.
  llvm::StringRef features;

  // CPUs.
  int64_t vectorBytes = 0;
  int64_t vectorRegisters = 0;
  ByteDot byteDot = ByteDot::None;

  // GPUs.
  /// As 89 for sm_89.
  int computeCapability = 0;
  /// The most that one block may use.
  int64_t sharedBytes = 0;
};

/// Every concrete target: the CPUs from worst to best, then the GPUs.
llvm::ArrayRef<Target> getTargets();

/// Finds a concrete target, or the host's best for `cpu`. The error lists the
/// choices. `auto`, `cuda` and `reference` are for the caller to resolve.
llvm::Expected<const Target &> lookupTarget(llvm::StringRef name);

} // namespace mlir::qgemm

#endif // QGEMM_TARGET_TARGET_H
