// The entry points through which a stock mlir-opt loads our dialects and
// passes.

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "qgemm/Pipelines/Pipelines.h"
#include "qgemm/Runtime/Runtime.h"

#include <mutex>

using namespace mlir;

/// A host may load this library through either entry point, or through both.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, qgemm::registerPasses);
}

extern "C" QGEMM_EXPORT DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qgemm", QGEMM_VERSION,
          [](DialectRegistry *registry) {
            qgemm::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" QGEMM_EXPORT PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qgemm", QGEMM_VERSION, registerPassesOnce};
}
