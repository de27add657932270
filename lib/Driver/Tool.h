// What the tools share: the command line, and how they fail.

#ifndef QGEMM_LIB_DRIVER_TOOL_H
#define QGEMM_LIB_DRIVER_TOOL_H

#include "qgemm/Runner/Load.h"
#include "qgemm/Support/Files.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm {

/// Parses the options that exist now, which a tool declares in its main
/// function so that they do not clash with another's. Prints any error.
bool parseCommandLine(int argc, char **argv, llvm::StringRef overview);

/// The flags that say which function to take, and what to do to it first.
struct InputFlags {
  llvm::Expected<run::Loaded> load(bool isVerbatim = false) const {
    return run::load({file,
                      entry,
                      {weights.begin(), weights.end()},
                      quantizesActivations,
                      isVerbatim});
  }

  llvm::cl::OptionCategory &category;
  llvm::cl::opt<std::string> file{llvm::cl::Positional, llvm::cl::Required,
                                  llvm::cl::desc("<file>"),
                                  llvm::cl::cat(category)};
  llvm::cl::opt<std::string> entry{
      "entry", llvm::cl::value_desc("name"),
      llvm::cl::desc("The function, if there are several"),
      llvm::cl::cat(category)};
  llvm::cl::list<std::string> weights{
      "weights", llvm::cl::value_desc("file"), llvm::cl::cat(category),
      llvm::cl::desc(
          "A safetensors file whose tensors become constants, by name")};
  llvm::cl::opt<bool> quantizesActivations{
      "quantize-activations", llvm::cl::cat(category),
      llvm::cl::desc(
          "Quantize float activations to int8 where the weights are integers")};
};

void printWarnings(llvm::ArrayRef<std::string> warnings);

/// Prints `error` if there is one, and returns the exit status.
int toExitStatus(llvm::Error error);

} // namespace mlir::qgemm

#endif // QGEMM_LIB_DRIVER_TOOL_H
