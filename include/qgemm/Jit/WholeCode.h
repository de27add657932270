// The code of a whole program's other ops, linked into this process.

#ifndef QGEMM_JIT_WHOLECODE_H
#define QGEMM_JIT_WHOLECODE_H

#include "qgemm/Compile/Lowering.h"
#include "qgemm/Jit/Device.h"
#include "qgemm/Jit/LoadedCode.h"

namespace mlir::qgemm {

class SimulatedGpu;

class WholeCode {
public:
  /// Without a device, a GPU's kernels are simulated.
  static llvm::Expected<std::unique_ptr<WholeCode>>
  load(Source &source, Lowered &lowered, const Target &target,
       const Device *device, const Simulation &simulation);
  ~WholeCode();

  /// As Program::call.
  llvm::Error call(QGemmCall &call) const;

private:
  explicit WholeCode(const Device *device);

  const Device *device;
  std::unique_ptr<SimulatedGpu> simulatedGpu;
  /// The driver compiles it at the first launch.
  std::string image;
  QGemmGpuModule gpuModule = {};
  LoadedCode code;
};

} // namespace mlir::qgemm

#endif // QGEMM_JIT_WHOLECODE_H
