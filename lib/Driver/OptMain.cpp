// qgemm-opt: mlir-opt with our dialects and passes. It reads its own command
// line and files, so that they behave as the other tools' do.

#include "Tool.h"
#include "mlir/Debug/Counter.h"
#include "mlir/Dialect/Transform/Transforms/Passes.h"
#include "mlir/IR/AsmState.h"
#include "mlir/Support/Timing.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "qgemm/Compile/Source.h"
#include "qgemm/Driver/Drivers.h"
#include "qgemm/Pipelines/Pipelines.h"
#include "qgemm/Support/Limits.h"
#include "qgemm/WholeProgram/WholeProgram.h"
#include "llvm/Support/CommandLine.h"

namespace cl = llvm::cl;

int mlir::qgemm::optMain(int argc, char **argv) {
  cl::opt<std::string> input(cl::Positional, cl::desc("<file>"), cl::init("-"));
  cl::opt<std::string> output("o", cl::desc("The file to write"),
                              cl::value_desc("file"), cl::init("-"));
  DialectRegistry registry;
  registerDialects(registry);
  whole::registerDialects(registry);
  registerPasses();
  whole::registerPasses();
  transform::registerInterpreterPass();
  transform::registerPreloadLibraryPass();
  MlirOptMainConfig::registerCLOptions(registry);
  registerAsmPrinterCLOptions();
  registerMLIRContextCLOptions();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();
  tracing::DebugCounter::registerCLOptions();
  if (!parseCommandLine(argc, argv, "Runs passes on qgemm's IR\n"))
    return kExitBadInput;

  auto config = MlirOptMainConfig::createFromCLOptions();
  bool onlyLists = config.shouldShowDialects() || config.shouldListPasses();
  auto buffer = onlyLists ? llvm::MemoryBuffer::getMemBuffer("")
                          : readInput(input, kMaxModuleBytes);
  if (buffer)
    buffer = copyForParser(**buffer, kMaxModuleBytes, registry);
  if (!buffer)
    return toExitStatus(buffer.takeError());

  std::string result;
  llvm::raw_string_ostream stream(result);
  if (failed(MlirOptMain(stream, std::move(*buffer), registry, config)))
    return kExitBadInput;
  return toExitStatus(
      writeOutput(output, [&](raw_ostream &file) { file << result; }));
}
