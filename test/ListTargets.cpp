// Prints the targets that this host can run, for lit's features.

#include "qgemm/Jit/Program.h"

int main() {
  for (const std::string &name : mlir::qgemm::getRunnableTargets())
    llvm::outs() << name << '\n';
}
