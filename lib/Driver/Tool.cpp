#include "Tool.h"

#include "mlir/Support/LLVM.h"
#include "qgemm/Driver/Drivers.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using namespace mlir;
using llvm::Error;

bool qgemm::parseCommandLine(int argc, char **argv, StringRef overview) {
  // A limit on file size is then an ordinary write error.
  std::signal(SIGXFSZ, SIG_IGN);
  llvm::cl::SetVersionPrinter([](raw_ostream &stream) {
    stream << "qgemm " QGEMM_VERSION " (MLIR " LLVM_VERSION_STRING ")\n";
  });
  // LLVM's own -h also matches any unknown flag that starts with an h, and so
  // ends the tool with success. This one takes its place.
  llvm::cl::opt<bool> shortHelp("h", llvm::cl::ReallyHidden);
  SmallVector<const char *> arguments(argv, argv + argc);
  for (const char *&argument : arguments)
    if (StringRef(argument) == "-h")
      argument = "--help";
  // Without a stream for errors, LLVM exits with the status of a failed check.
  return llvm::cl::ParseCommandLineOptions(argc, arguments.data(), overview,
                                           &llvm::errs());
}

void qgemm::printWarnings(ArrayRef<std::string> warnings) {
  for (const std::string &warning : warnings)
    llvm::WithColor::warning() << warning << '\n';
}

int qgemm::toExitStatus(Error error) {
  if (!error)
    return kExitSuccess;
  llvm::WithColor::error() << toString(std::move(error)) << '\n';
  return kExitBadInput;
}
