#include "qgemm/Jit/WholeCode.h"

#include "SimulatedGpu.h"
#include "Status.h"
#include "qgemm/Runtime/CudaDriver.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;

WholeCode::WholeCode(const Device *device) : device(device) {}

WholeCode::~WholeCode() { cuda::release(gpuModule); }

llvm::Expected<std::unique_ptr<WholeCode>>
WholeCode::load(Source &source, Lowered &lowered, const Target &target,
                const Device *device, const Simulation &simulation) {
  std::unique_ptr<WholeCode> own(new WholeCode(device));
  Machine machine = Machine::forKernels(target);
  if (target.isGpu()) {
    if (Error error =
            generateCode(source, *lowered.device, machine, CodeForm::Assembly)
                .moveInto(own->image))
      return error;
    own->gpuModule.image = own->image.c_str();
    machine = Machine::forLauncher();
  }
  if (target.isGpu() && !device) {
    own->simulatedGpu = std::make_unique<SimulatedGpu>(source, simulation);
    std::vector images(lowered.report.size(), own->image);
    if (Error error = own->simulatedGpu->load(own->gpuModule, images, {}))
      return error;
  }
  llvm::Expected<std::string> object =
      generateCode(source, *lowered.host, machine, CodeForm::Object);
  if (!object)
    return object.takeError();
  if (Error error = own->code.load(*object, own->gpuModule))
    return error;
  return own;
}

Error WholeCode::call(QGemmCall &call) const {
  auto run = [&] { return toError(code(call)); };
  if (simulatedGpu && !call.isQuery)
    return simulatedGpu->call(call, run);
  return device && !call.isQuery ? device->withContext(run) : run();
}
