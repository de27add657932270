// The simulator, standing in for the CUDA driver. The host code and the runtime
// are those that drive a real GPU, so the launches and tensor maps are too.

#ifndef QGEMM_LIB_JIT_SIMULATEDGPU_H
#define QGEMM_LIB_JIT_SIMULATEDGPU_H

#include "qgemm/Compile/Options.h"
#include "qgemm/Compile/Source.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Simulator/Simulator.h"

namespace mlir::qgemm {

class SimulatedGpu {
public:
  SimulatedGpu(const Source &source, Simulation options);

  /// Gives `module` the PTX of each kernel, which must outlive it.
  llvm::Error load(QGemmGpuModule &module, ArrayRef<std::string> images) const;

  /// Runs the host code of `call`, whose tensors and workspace are then all of
  /// global memory. Each launch ends before it returns.
  llvm::Error call(const QGemmCall &call,
                   function_ref<llvm::Error()> hostCode) const;

private:
  struct Tensor {
    std::string name;
    int64_t rank, elementBytes;
    simulator::Buffer::Use use;
  };

  Simulation options;
  std::vector<Tensor> tensors;
};

} // namespace mlir::qgemm

#endif // QGEMM_LIB_JIT_SIMULATEDGPU_H
