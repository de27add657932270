#include "qgemm/Dialect/Tile/IR/TargetInfo.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

bool mlir::qgemm::Target::runsOnHostCpu() const {
  static const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  return !isGpu() &&
         llvm::all_of(llvm::split(features, ','), [](llvm::StringRef feature) {
           return feature.empty() || host.lookup(feature.drop_front());
         });
}
