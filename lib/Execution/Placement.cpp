#include "Placement.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::createStringError;
using llvm::Expected;

static std::string describe(const Device &device) {
  return (device.getName() + " is sm_" + Twine(device.getComputeCapability()))
      .str();
}

static Expected<Placement> placeOnBestGpuTarget(int ordinal) {
  Expected<const Device &> device = Device::get(ordinal);
  if (!device)
    return createStringError("target 'cuda' needs a GPU: " +
                             toString(device.takeError()));
  for (const Target &target : llvm::reverse(getTargets()))
    if (device->canRun(target))
      return Placement{&target, &*device};
  return createStringError("the GPU is older than every target: " +
                           describe(*device));
}

static Expected<Placement> placeOnGpu(const Target &target, int ordinal) {
  Expected<const Device &> device = Device::get(ordinal);
  if (!device)
    return createStringError("target '" + target.name +
                             "' needs a GPU: " + toString(device.takeError()));
  if (!device->canRun(target))
    return createStringError("this GPU cannot run target '" + target.name +
                             "': " + describe(*device));
  return Placement{&target, &*device};
}

static Expected<Placement> placeConcrete(StringRef name,
                                         const CompileOptions &options) {
  Expected<const Target &> target = lookupTarget(name);
  if (!target)
    return createStringError(toString(target.takeError()) +
                             ", and there are also auto, cuda and reference");
  if (options.emulate || target->runsOnHostCpu())
    return Placement{&*target};
  if (target->isGpu())
    return placeOnGpu(*target, options.device);
  return createStringError(
      "this CPU cannot run target '" + name + "', which needs " +
      target->features + "; this host runs " +
      llvm::join(getRunnableTargets(options.device), ", "));
}

Expected<Placement> qgemm::choosePlacement(const CompileOptions &options) {
  if (options.target == kReferenceTarget)
    return Placement{};
  if (options.target != "auto" && options.target != "cuda")
    return placeConcrete(options.target, options);

  Expected<Placement> gpu = placeOnBestGpuTarget(options.device);
  if (gpu)
    return placeConcrete(gpu->target->name, options);
  if (options.target == "cuda")
    return gpu;
  consumeError(gpu.takeError());
  return placeConcrete("cpu", options);
}

std::vector<std::string> qgemm::getRunnableTargets(int ordinal) {
  Expected<const Device &> device = Device::get(ordinal);
  std::vector<std::string> names = {kReferenceTarget.str()};
  for (const Target &target : getTargets())
    if (target.runsOnHostCpu() || (device && device->canRun(target)))
      names.push_back(target.name.str());
  consumeError(device.takeError());
  return names;
}
