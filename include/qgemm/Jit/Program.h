// One function of an IR file, made ready to call.

#ifndef QGEMM_JIT_PROGRAM_H
#define QGEMM_JIT_PROGRAM_H

#include "qgemm/Compile/Options.h"
#include "qgemm/Compile/Source.h"
#include "qgemm/Jit/Device.h"
#include "qgemm/Runtime/Runtime.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>
#include <string>
#include <vector>

namespace mlir::qgemm {

class Program {
public:
  /// Parses and compiles for a target that this host can run. Diagnostics go
  /// into the error or into getWarnings(), never to the terminal.
  static llvm::Expected<std::unique_ptr<Program>>
  compile(llvm::MemoryBufferRef source, const CompileOptions &options);

  virtual ~Program();

  /// Makes a call or a query. Several threads may do so at once. On a GPU it
  /// launches in the device's primary context, and does not wait.
  virtual llvm::Error call(QGemmCall &call) const = 0;

  /// Frees the IR and its context, which are most of a compiled program's
  /// memory. Its function, arguments, results and warnings go with them.
  virtual void releaseSource() {}

  /// The function as it was parsed.
  func::FuncOp getFunction() const { return source->getFunction(); }
  ArrayRef<Parameter> getArguments() const { return source->getArguments(); }
  ArrayRef<Parameter> getResults() const { return source->getResults(); }
  /// A concrete target's name, or a reference's.
  StringRef getTargetName() const { return targetName; }
  /// Whether tensors and workspace are in a GPU's memory.
  bool runsOnGpu() const { return device != nullptr; }
  /// Whether a GPU or the simulator makes the results, with tensor cores.
  virtual bool runsGpuCode() const { return runsOnGpu(); }
  /// The GPU that runs it, or null.
  const Device *getDevice() const { return device; }
  ArrayRef<std::string> getWarnings() const { return source->getWarnings(); }
  /// The entries of kReportAttr. Where `ptxas` ran, a GPU kernel also has
  /// `registers`, `spill_bytes` and `serialized_wgmma`.
  const llvm::json::Array &getReport() const { return report; }

protected:
  Program(std::unique_ptr<Source> source, StringRef targetName,
          const Device *device = nullptr)
      : source(std::move(source)), targetName(targetName), device(device) {}

  std::unique_ptr<Source> source;
  StringRef targetName;
  const Device *device;
  llvm::json::Array report;
};

/// The names of the targets that this host can run, `reference` first, given
/// the CUDA ordinal of the GPU to consider.
std::vector<std::string> getRunnableTargets(int ordinal = 0);

} // namespace mlir::qgemm

#endif // QGEMM_JIT_PROGRAM_H
