// One function of an IR file, made ready to call.

#ifndef QGEMM_EXECUTION_PROGRAM_H
#define QGEMM_EXECUTION_PROGRAM_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Runtime/Runtime.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>
#include <string>
#include <vector>

namespace mlir::qgemm {

/// An argument or a result.
struct Parameter {
  /// Its `qgemm.name`, or else `arg0`, `result0` and so on.
  std::string name;
  RankedTensorType type;
  /// Its `qgemm.dims`: an entry for each axis, set where that axis is named.
  SmallVector<std::optional<NamedSize>> dims;
};

struct CompileOptions {
  /// The function. It may be empty if there is one public function.
  std::string entry;
  /// Any target name, `auto`, `cuda` and `reference` included.
  std::string target = "auto";
  /// If given, it becomes the `qgemm.schedule` of every matmul.
  std::string schedule;
  /// Use buildEmulationPipeline, so that any target runs on this CPU.
  bool emulate = false;
};

class Program {
public:
  /// Parses and compiles for a target that this host can run. Diagnostics go
  /// into the error or into getWarnings(), never to the terminal.
  static llvm::Expected<std::unique_ptr<Program>>
  compile(llvm::MemoryBufferRef source, const CompileOptions &options);

  virtual ~Program();

  /// Makes a call or a query. Several threads may do so at once.
  virtual llvm::Error call(QGemmCall &call) const = 0;

  /// The function as it was parsed.
  func::FuncOp getFunction() const;
  ArrayRef<Parameter> getArguments() const;
  ArrayRef<Parameter> getResults() const;
  /// A concrete target's name, or `reference`.
  StringRef getTargetName() const;
  /// Whether tensors and workspace are in a GPU's memory.
  bool runsOnGpu() const;
  ArrayRef<std::string> getWarnings() const;
  /// The entries of kReportAttr. Where `ptxas` ran, a GPU kernel also has
  /// `registers` and `spill_bytes`.
  const llvm::json::Array &getReport() const;
};

/// The names of the targets that this host can run, `reference` first.
std::vector<std::string> getRunnableTargets();

} // namespace mlir::qgemm

#endif // QGEMM_EXECUTION_PROGRAM_H
