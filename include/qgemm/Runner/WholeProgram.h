// A function with other ops between its kernels, made ready to call. Each run
// of ours is a Program for the target.

#ifndef QGEMM_RUNNER_WHOLEPROGRAM_H
#define QGEMM_RUNNER_WHOLEPROGRAM_H

#include "qgemm/Jit/WholeCode.h"
#include "qgemm/Runner/Invocation.h"

#include <deque>

namespace mlir::qgemm::run {

class WholeProgram final : public Program {
public:
  static Expected<std::unique_ptr<WholeProgram>>
  compile(std::unique_ptr<Source> source, const CompileOptions &options);

  Error call(QGemmCall &call) const override { return code->call(call); }

  /// If set, it sees each call of a region once that has ended, with the
  /// tensors in the host's memory.
  std::function<Error(const Program &region, const QGemmTensor *tensors)>
      observer;

private:
  struct Region {
    const WholeProgram *owner;
    std::unique_ptr<Program> program;
  };

  using Program::Program;
  Error compileRegions(ModuleOp module, CompileOptions options);
  Error observe(const Program &region, const QGemmTensor *tensors) const;
  /// What the generated code calls in place of a region's entry.
  static int32_t enter(const Region *region, QGemmCall *call);

  /// The generated code holds their addresses.
  std::deque<Region> regions;
  std::unique_ptr<WholeCode> code;
};

} // namespace mlir::qgemm::run

#endif // QGEMM_RUNNER_WHOLEPROGRAM_H
