// A function with other ops between its kernels, made ready to call. Those ops
// run on this CPU, and each run of ours is a Program for the target.

#ifndef QGEMM_RUNNER_WHOLEPROGRAM_H
#define QGEMM_RUNNER_WHOLEPROGRAM_H

#include "qgemm/Jit/LoadedCode.h"
#include "qgemm/Runner/Invocation.h"

#include <deque>

namespace mlir::qgemm::run {

class WholeProgram final : public Program {
public:
  static Expected<std::unique_ptr<WholeProgram>>
  compile(std::unique_ptr<Source> source, const CompileOptions &options);

  /// The tensors are in the host's memory, whatever the target.
  Error call(QGemmCall &call) const override;

  /// If set, it sees each call of a region once that has ended.
  std::function<Error(const Program &region, const QGemmTensor *tensors)>
      observer;

private:
  struct Region {
    const WholeProgram *owner;
    std::unique_ptr<Program> program;
  };

  using Program::Program;
  Error compileRegions(ModuleOp module, CompileOptions options);
  /// What the generated code calls in place of a region's entry.
  static int32_t enter(const Region *region, QGemmCall *call);

  /// The generated code holds their addresses.
  std::deque<Region> regions;
  QGemmGpuModule noGpuKernels = {};
  LoadedCode code;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_RUNNER_WHOLEPROGRAM_H
