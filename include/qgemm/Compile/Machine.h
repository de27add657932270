// What LLVM needs to know about the processor that it generates code for.

#ifndef QGEMM_COMPILE_MACHINE_H
#define QGEMM_COMPILE_MACHINE_H

#include "qgemm/Target/Target.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/TargetParser/Triple.h"

#include <memory>
#include <string>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace mlir::qgemm {

/// Registers LLVM's back ends, if that has not been done.
void initializeBackEnds();

struct Machine {
  /// For the kernels of a CPU or a GPU target.
  static Machine forKernels(const Target &target);
  /// For emulated kernels, which may use anything that this CPU has.
  static Machine forEmulation();
  /// For the host code that launches GPU kernels.
  static Machine forLauncher();

  std::unique_ptr<llvm::TargetMachine> createTargetMachine() const;

  llvm::Triple triple;
  /// With `features`, this decides which instructions may appear.
  std::string processor;
  std::string features;
  /// This decides only how they are chosen and ordered.
  std::string tuning;
  llvm::CodeGenOptLevel effort = llvm::CodeGenOptLevel::Aggressive;
};

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_MACHINE_H
