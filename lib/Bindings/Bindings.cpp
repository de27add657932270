#include "qgemm/Bindings/Bindings.h"

#include "Options.h"
#include "qgemm/Compile/Report.h"
#include "qgemm/Compile/TuningFile.h"
#include "qgemm/Formats/Search.h"
#include "qgemm/Jit/Program.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "qgemm/Tuning/Tuner.h"

using namespace mlir;
using namespace mlir::qgemm;
using bindings::Failure;

static constexpr StringLiteral kSourceName = "<source>";

static Failure toFailure(llvm::Error error) {
  if (!error)
    return std::nullopt;
  return toString(std::move(error));
}

static bindings::Slot makeSlot(const Parameter &parameter) {
  bindings::Slot slot{.name = parameter.name,
                      .elementBytes =
                          parameter.type.getElementTypeBitWidth() / 8,
                      .rank = parameter.type.getRank()};
  llvm::raw_string_ostream(slot.element) << parameter.type.getElementType();
  return slot;
}

Failure bindings::compile(std::string_view source, std::string_view entry,
                          std::string_view target, std::string_view schedule,
                          int device, Function &function) {
  auto program = Program::compile({source, kSourceName},
                                  makeOptions(entry, target, schedule, device));
  if (!program)
    return toFailure(program.takeError());
  Program &compiled = **program;
  function.warnings = compiled.getWarnings().vec();
  function.runsOnGpu = compiled.runsOnGpu();
  for (const Parameter &argument : compiled.getArguments())
    function.arguments.push_back(makeSlot(argument));
  for (const Parameter &result : compiled.getResults())
    function.results.push_back(makeSlot(result));
  compiled.getFunction().walk([&](func::ReturnOp op) {
    for (auto [slot, value] : llvm::zip(function.results, op.getOperands()))
      slot.isPacked = isa_and_present<PackOp>(value.getDefiningOp());
  });
  compiled.releaseSource();
  function.program = std::move(*program);
  return std::nullopt;
}

Failure bindings::tune(std::string_view source, std::string_view entry,
                       std::string_view target, std::string_view schedule,
                       int device,
                       const std::vector<std::vector<int64_t>> &shapes,
                       const std::function<bool(const std::string &)> &show,
                       std::string &path) {
  auto showOrStop = [&](const std::string &line) -> llvm::Error {
    if (show(line))
      return llvm::Error::success();
    return llvm::createStringError("the tuning was stopped");
  };
  run::Tuner tuner{{source, kSourceName},
                   makeOptions(entry, target, schedule, device),
                   showOrStop};
  // A program of its own, since the tuner works in the program's context.
  auto program = Program::compile(tuner.text, tuner.options);
  if (!program)
    return toFailure(program.takeError());
  if (tuner.options.simulation)
    return "a simulated target has no speed to tune for";
  run::Job job{.shapes = shapes,
               .fp8Sums = (*program)->runsOnGpu()
                              ? reference::Fp8Sums::OnTensorCores
                              : reference::Fp8Sums::InF32};
  llvm::Expected<int64_t> count = tuner.tune(**program, job);
  if (count && *count > 0)
    path = TuningFile().getPath();
  return toFailure(count.takeError());
}

std::string bindings::explain(const Function &function) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  printReport(stream, function.program->getReport());
  return text;
}

Failure bindings::call(const Function &function, QGemmCall &call) {
  return toFailure(function.program->call(call));
}

Failure bindings::synchronize(int device) {
  llvm::Expected<const Device &> gpu = Device::get(device);
  return toFailure(gpu ? gpu->synchronize() : gpu.takeError());
}

Failure bindings::launchSearch(const search::Job &job, int device,
                               float *workspace, void *stream) {
  llvm::Expected<const Device &> gpu = Device::get(device);
  if (!gpu)
    return toFailure(gpu.takeError());
  return toFailure(gpu->withContext([&]() -> llvm::Error {
    if (search::launch(job, workspace, stream) != QGEMM_OK)
      return llvm::createStringError(qgemmGetLastError());
    return llvm::Error::success();
  }));
}

std::vector<std::string> bindings::listTargets() {
  return getRunnableTargets();
}

bool bindings::isCudaUninitialized() { return cuda::isUninitialized(); }
