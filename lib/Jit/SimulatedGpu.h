// The simulator, standing in for the CUDA driver. The host code and the runtime
// are those that drive a real GPU, so the launches and tensor maps are too.

#ifndef QGEMM_LIB_JIT_SIMULATEDGPU_H
#define QGEMM_LIB_JIT_SIMULATEDGPU_H

#include "qgemm/Compile/CodeGen.h"
#include "qgemm/Compile/Options.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Simulator/Simulator.h"

#include <map>

namespace mlir::qgemm {

class SimulatedGpu {
public:
  /// What the runtime takes for a kernel's image, and then for its module.
  struct Image {
    /// The compiler's PTX, unless the job has yet to make it.
    std::string ptx;
    CodeJob job;
    std::optional<StringRef> replacement;
    std::optional<simulator::Kernel> kernel;
    std::string failure;
  };

  /// What the runtime has allocated, by its address.
  using Allocations = std::map<void *, std::vector<uint8_t>>;

  SimulatedGpu(const Source &source, Simulation options);

  /// Gives `module` its kernels. If there are jobs, each makes its kernel's PTX
  /// when that is first launched.
  llvm::Error load(QGemmGpuModule &module, ArrayRef<std::string> ptx,
                   std::vector<CodeJob> jobs);

  /// Runs the host code of `call`. Global memory is then its tensors, its
  /// workspace and what the runtime has allocated. Each launch ends before it
  /// returns. Calls of a whole program must not overlap.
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
  std::vector<Image> images;
  bool isWholeProgram;
  mutable Allocations allocations;
};

} // namespace mlir::qgemm

#endif // QGEMM_LIB_JIT_SIMULATEDGPU_H
