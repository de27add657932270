// A parsed IR file, and the one function in it that is to be compiled.

#ifndef QGEMM_COMPILE_SOURCE_H
#define QGEMM_COMPILE_SOURCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "llvm/Support/Error.h"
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
  /// Whether its integers were unsigned, before they were made signless.
  bool isUnsigned = false;
};

/// Copies text or bytecode for the parser, which takes no byte-order mark. It
/// refuses more than `limit` bytes, and IR that nests too deeply.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
copyForParser(llvm::MemoryBufferRef buffer, int64_t limit,
              const DialectRegistry &registry);

/// Text that gives the same function, with the same locations.
std::string printWithLocations(func::FuncOp function);

/// It owns its MLIRContext, and keeps that context's diagnostics.
class Source {
public:
  /// `entry` may be empty if there is one public function.
  static llvm::Expected<std::unique_ptr<Source>>
  parse(llvm::MemoryBufferRef buffer, StringRef entry);
  /// For a function that may have any of upstream's ops on tensors, and weights
  /// among them. `prepare` may change it before its signature is read.
  static llvm::Expected<std::unique_ptr<Source>>
  parseWholeProgram(llvm::MemoryBufferRef buffer, StringRef entry,
                    function_ref<LogicalResult(func::FuncOp)> prepare);

  bool isWholeProgram() const { return wholeProgram; }
  func::FuncOp getFunction() const { return function; }
  ArrayRef<Parameter> getArguments() const { return arguments; }
  ArrayRef<Parameter> getResults() const { return results; }

  /// What `prepare` has remarked on, each as `file:line:column: text`.
  ArrayRef<std::string> getRemarks() const { return remarks; }
  /// In the same form.
  ArrayRef<std::string> getWarnings() const { return warnings; }
  void addWarning(std::string text) {
    if (!llvm::is_contained(warnings, text))
      warnings.push_back(std::move(text));
  }
  /// The errors that were emitted since the last call. There must be one.
  llvm::Error takeErrors();

private:
  Source();
  void record(Diagnostic &diagnostic);
  llvm::Error read(llvm::MemoryBufferRef buffer, int64_t limit,
                   StringRef entry);
  LogicalResult chooseFunction(StringRef entry);
  LogicalResult readSignature();

  std::vector<std::string> errors, warnings, remarks;
  bool wholeProgram = false;
  MLIRContext context;
  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  SmallVector<Parameter> arguments, results;
};

} // namespace mlir::qgemm

#endif // QGEMM_COMPILE_SOURCE_H
