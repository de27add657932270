// The only list of the back ends. CMake writes Backends.def from the calls of
// add_qgemm_backend().

#include "qgemm/Target/Target.h"

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

#define QGEMM_BACKEND(name)                                                    \
  namespace mlir::qgemm::tile::name {                                          \
  const Backend &getBackend();                                                 \
  }
#include "qgemm/Target/Backends.def"

using namespace mlir::qgemm;

llvm::ArrayRef<const tile::Backend *> mlir::qgemm::getBackends() {
  static const tile::Backend *const backends[] = {
#define QGEMM_BACKEND(name) &tile::name::getBackend(),
#include "qgemm/Target/Backends.def"
  };
  return backends;
}

llvm::ArrayRef<Target> mlir::qgemm::getTargets() {
  // Never destroyed, since a thread may still be compiling at exit.
  static const auto *targets = [] {
    auto *all = new std::vector<Target>;
    for (const tile::Backend *backend : getBackends())
      llvm::append_range(*all, backend->getTargets());
    return all;
  }();
  return *targets;
}

llvm::Expected<const Target &> mlir::qgemm::lookupTarget(llvm::StringRef name) {
  for (const Target &target : llvm::reverse(getTargets()))
    if (name == "cpu" ? target.runsOnHostCpu() : name == target.name)
      return target;
  std::string choices = "cpu";
  for (const Target &target : getTargets())
    choices += ", " + target.name.str();
  return llvm::createStringError("unknown target '" + name +
                                 "'; the compiler's targets are " + choices);
}
