#include "qgemm/Execution/Program.h"

#include "CodeGen.h"
#include "LoadedCode.h"
#include "Lowering.h"
#include "Placement.h"
#include "Ptxas.h"
#include "Status.h"
#include "qgemm/Reference/Interpreter.h"
#include "qgemm/Runtime/CudaDriver.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;
using llvm::Expected;

namespace {
class InterpretedProgram final : public Program {
public:
  explicit InterpretedProgram(std::unique_ptr<Source> source)
      : Program(std::move(source), kReferenceTarget) {
    // Calls share the context, so it needs its locks. No thread is started.
    getFunction().getContext()->enableMultithreading();
  }

  Error call(QGemmCall &call) const override {
    return reference::interpret(getFunction(), call);
  }
};

class CompiledProgram final : public Program {
public:
  CompiledProgram(std::unique_ptr<Source> source, const Target &target,
                  const Device *device)
      : Program(std::move(source), target.name, device), target(target) {}
  ~CompiledProgram() override { cuda::release(gpuModule); }

  Error build(const CompileOptions &options);

  Error call(QGemmCall &call) const override {
    auto run = [&] { return toError(code(call)); };
    return device && !call.isQuery ? device->withContext(run) : run();
  }

private:
  Error buildKernels(ModuleOp kernels);
  Error loadKernels(Expected<std::string> image);

  const Target &target;
  std::string gpuImage;
  QGemmGpuModule gpuModule = {};
  LoadedCode code;
};
} // namespace

Error CompiledProgram::loadKernels(Expected<std::string> image) {
  if (Error error = std::move(image).moveInto(gpuImage))
    return error;
  gpuModule.image = gpuImage.c_str();
  return device->withContext([&] { return toError(cuda::load(gpuModule)); });
}

Error CompiledProgram::buildKernels(ModuleOp kernels) {
  Expected<std::string> ptx = generateCode(
      *source, kernels, Machine::forKernels(target), CodeForm::Assembly);
  if (!ptx)
    return ptx.takeError();
  if (std::optional<Ptxas> ptxas = Ptxas::find()) {
    // Unlike PTX, a cubin does not carry over to a newer generation.
    int capability = device->getComputeCapability();
    std::string architecture = capability == target.computeCapability
                                   ? target.name.str()
                                   : "sm_" + std::to_string(capability);
    Error error = loadKernels(ptxas->assemble(*ptx, architecture, report));
    if (!error)
      return error;
    // Whichever ptxas is installed may be too old for the GPU or too new for
    // the driver.
    emitWarning(kernels.getLoc()) << "using the driver's compiler, because "
                                  << toString(std::move(error));
  }
  return loadKernels(std::move(ptx));
}

Error CompiledProgram::build(const CompileOptions &options) {
  Expected<Lowered> lowered = lower(*source, target, options);
  if (!lowered)
    return lowered.takeError();
  report = std::move(lowered->report);
  if (!lowered->device->getBody()->empty())
    if (Error error = buildKernels(*lowered->device))
      return error;

  Machine host = device            ? Machine::forLauncher()
                 : options.emulate ? Machine::forEmulation()
                                   : Machine::forKernels(target);
  Expected<std::string> object =
      generateCode(*source, *lowered->host, host, CodeForm::Object);
  if (!object)
    return object.takeError();
  return code.load(*object, gpuModule);
}

Program::~Program() = default;

Expected<std::unique_ptr<Program>>
Program::compile(llvm::MemoryBufferRef source, const CompileOptions &options) {
  const Target *target = nullptr;
  if (Error error = resolveTarget(options).moveInto(target))
    return error;
  std::unique_ptr<Source> parsed;
  if (Error error = Source::parse(source, options.entry).moveInto(parsed))
    return error;
  if (!target)
    return std::make_unique<InterpretedProgram>(std::move(parsed));

  const Device *device = nullptr;
  if (Error error = chooseDevice(*target, options).moveInto(device))
    return error;
  auto program =
      std::make_unique<CompiledProgram>(std::move(parsed), *target, device);
  if (Error error = program->build(options))
    return error;
  return program;
}
