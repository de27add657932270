// qgemm-opt: mlir-opt with our dialects and passes.

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "qgemm/Driver/Drivers.h"
#include "qgemm/Pipelines/Pipelines.h"

int mlir::qgemm::optMain(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  return succeeded(MlirOptMain(argc, argv, "qgemm's optimizer\n", registry))
             ? kExitSuccess
             : kExitBadInput;
}
