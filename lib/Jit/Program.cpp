#include "qgemm/Jit/Program.h"

#include "Binary.h"
#include "SimulatedGpu.h"
#include "Status.h"
#include "qgemm/Compile/Lowering.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Jit/LoadedCode.h"
#include "qgemm/Jit/SelfCheck.h"
#include "qgemm/Jit/TargetSelection.h"
#include "qgemm/Reference/Interpreter.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;
using llvm::Expected;

namespace {
class InterpretedProgram final : public Program {
public:
  InterpretedProgram(std::unique_ptr<Source> source, StringRef name,
                     reference::HopperSums hopperSums = {})
      : Program(std::move(source), name), hopperSums(std::move(hopperSums)) {
    // Calls share the context, so it needs its locks. No thread is started.
    getFunction().getContext()->enableMultithreading();
  }

  Error call(QGemmCall &call) const override {
    return reference::interpret(getFunction(), call, hopperSums);
  }

private:
  reference::HopperSums hopperSums;
};

class CompiledProgram final : public Program {
public:
  CompiledProgram(std::unique_ptr<Source> source, const Target &target,
                  const Device *device)
      : Program(std::move(source), target.name, device), target(target) {}
  ~CompiledProgram() override { cuda::release(gpuModule); }

  /// With `checks`, a GPU must prove the instructions that need it.
  Error build(llvm::MemoryBufferRef text, const CompileOptions &options,
              bool checks);

  Error call(QGemmCall &call) const override {
    auto run = [&] { return toError(code(call)); };
    if (simulatedGpu && !call.isQuery)
      return simulatedGpu->call(call, run);
    return device && !call.isQuery ? device->withContext(run) : run();
  }

  void releaseSource() override { source.reset(); }
  bool runsGpuCode() const override { return device || simulatedGpu; }

private:
  Error loadKernels();
  std::optional<std::string> runSelfCheck(StringRef instruction,
                                          bool usesCache) const;
  Expected<bool> passesSelfChecks(bool usesCache);

  const Target &target;
  Binary binary;
  QGemmGpuModule gpuModule = {};
  LoadedCode code;
  std::optional<SimulatedGpu> simulatedGpu;
};
} // namespace

/// In parallel, because the driver compiles PTX as it loads it.
Error CompiledProgram::loadKernels() {
  cuda::release(gpuModule);
  if (simulatedGpu)
    return simulatedGpu->load(gpuModule, binary.images,
                              std::move(binary.kernelJobs));
  std::vector<std::string> failures(binary.images.size());
  llvm::DefaultThreadPool pool;
  for (int32_t index = 0; index < std::ssize(failures); ++index)
    pool.async([&, index] {
      failures[index] = toString(device->withContext([&] {
        return toError(
            cuda::load(gpuModule, index, binary.images[index].c_str()));
      }));
    });
  pool.wait();
  for (const std::string &failure : failures)
    if (!failure.empty())
      return llvm::createStringError(failure);
  return Error::success();
}

std::optional<std::string> CompiledProgram::runSelfCheck(StringRef instruction,
                                                         bool usesCache) const {
  Expected<SelfCheck> check = SelfCheck::prepare(instruction);
  if (!check)
    return toString(check.takeError());
  QGemmSelfCheck description = check->describe();
  check->options.usesCache = usesCache;
  CompiledProgram program(std::move(check->source), target, device);
  if (Error error = program.build(check->text, check->options, false))
    return toString(std::move(error));
  return runtime::runSelfCheck(
      description, [&](QGemmCall *call) { return program.code(*call); });
}

Expected<bool> CompiledProgram::passesSelfChecks(bool usesCache) {
  bool passes = true;
  for (StringRef instruction : SelfCheck::listNeeded(binary.report)) {
    if (Error error = device->withContext([&] {
          auto [failure, isNew] = runtime::judgeOnce(instruction, [&] {
            return runSelfCheck(instruction, usesCache);
          });
          if (failure && isNew)
            source->addWarning(failure);
          passes &= !failure;
          return Error::success();
        }))
      return error;
  }
  return passes;
}

Error CompiledProgram::build(llvm::MemoryBufferRef text,
                             const CompileOptions &options, bool checks) {
  Recipe recipe{text,    *source,
                options, target,
                device,  device ? target.backend->findAssembler() : nullptr};
  if (options.simulation)
    simulatedGpu.emplace(*source, *options.simulation);
  recipe.options.tuning = findTuning(*source, target, options);
  if (Error error = recipe.obtain().moveInto(binary))
    return error;
  Expected<bool> isTrusted =
      checks ? passesSelfChecks(options.usesCache) : true;
  if (!isTrusted)
    return isTrusted.takeError();
  if (!*isTrusted) {
    recipe.options.schedule = kProvenSchedule;
    if (Error error = recipe.obtain().moveInto(binary))
      return error;
  }
  if (Error refusal = loadKernels()) {
    if (!recipe.assembler)
      return refusal;
    // Whichever ptxas is installed may be too new for the driver.
    source->addWarning("using the driver's compiler, because " +
                       toString(std::move(refusal)));
    recipe.assembler.reset();
    if (Error error = recipe.obtain().moveInto(binary))
      return error;
    if (Error error = loadKernels())
      return error;
  }
  report = std::move(binary.report);
  return code.load(std::exchange(binary.object, {}), gpuModule);
}

static Expected<std::unique_ptr<Program>>
modelHopper(std::unique_ptr<Source> source, StringRef schedule) {
  auto sums = reference::HopperSums::plan(source->getFunction(), schedule);
  if (!sums)
    return sums.takeError();
  for (const std::string &gap : sums->getGaps())
    source->addWarning(gap + "; it is summed as by target 'reference'");
  return std::make_unique<InterpretedProgram>(
      std::move(source), reference::kHopperReference, std::move(*sums));
}

Program::~Program() = default;

Expected<std::unique_ptr<Program>>
Program::compile(llvm::MemoryBufferRef source, const CompileOptions &options) {
  const Target *target = nullptr;
  if (Error error = resolveTarget(options).moveInto(target))
    return error;
  if (options.emulate && target && target->isGpu()) {
    CompileOptions simulated = options;
    simulated.emulate = false;
    simulated.simulation.emplace();
    return compile(source, simulated);
  }
  if (options.simulation && !(target && target->isGpu()))
    return llvm::createStringError(
        "only a GPU target, such as sm_90a, can be simulated, and '" +
        options.target + "' is not one here");
  std::unique_ptr<Source> parsed;
  if (Error error = Source::parse(source, options.entry).moveInto(parsed))
    return error;
  if (options.target == reference::kHopperReference)
    return modelHopper(std::move(parsed), options.schedule);
  if (!target)
    return std::make_unique<InterpretedProgram>(std::move(parsed),
                                                kReferenceTarget);

  const Device *device = nullptr;
  if (Error error = chooseDevice(*target, options).moveInto(device))
    return error;
  auto program =
      std::make_unique<CompiledProgram>(std::move(parsed), *target, device);
  if (Error error = program->build(source, options, device != nullptr))
    return error;
  return program;
}
