#include "qgemm/Jit/TargetSelection.h"

#include "qgemm/Reference/Hopper.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::createStringError;
using llvm::Expected;

static std::string describe(const Device &device) {
  return (device.getName() + " is sm_" + Twine(device.getComputeCapability()))
      .str();
}

static std::vector<std::string> getCpuTargets() {
  std::vector<std::string> names = {kReferenceTarget.str()};
  for (const Target &target : getTargets())
    if (target.runsOnHostCpu())
      names.push_back(target.name.str());
  return names;
}

static Expected<const Device &> getDeviceFor(StringRef target, int ordinal) {
  Expected<const Device &> device = Device::get(ordinal);
  if (!device)
    return createStringError("target '" + target +
                             "' needs a GPU: " + toString(device.takeError()));
  return device;
}

static Expected<const Target *> findBestGpuTarget(int ordinal) {
  Expected<const Device &> device = getDeviceFor("cuda", ordinal);
  if (!device)
    return device.takeError();
  for (const Target &target : llvm::reverse(getTargets()))
    if (device->canRun(target))
      return &target;
  if (llvm::none_of(getTargets(), std::mem_fn(&Target::isGpu)))
    return createStringError("qgemm was built with no back end for GPUs");
  return createStringError("the GPU is older than every target: " +
                           describe(*device));
}

Expected<const Target *> qgemm::resolveTarget(const CompileOptions &options) {
  StringRef name = options.target;
  if (name == kReferenceTarget || name == reference::kHopperReference)
    return nullptr;
  if (name == "cuda")
    return findBestGpuTarget(options.device);
  if (name == "auto") {
    if (auto best = expectedToOptional(findBestGpuTarget(options.device)))
      return *best;
    name = "cpu";
  }
  Expected<const Target &> target = lookupTarget(name);
  if (!target)
    return createStringError(toString(target.takeError()) +
                             ", and there are also auto, cuda, reference and " +
                             reference::kHopperReference);
  return &*target;
}

Expected<const Device *> qgemm::chooseDevice(const Target &target,
                                             const CompileOptions &options) {
  if (options.emulate || options.simulation || target.runsOnHostCpu())
    return nullptr;
  if (!target.isGpu())
    return createStringError("this CPU cannot run target '" + target.name +
                             "', which needs " + target.features +
                             "; it runs " + llvm::join(getCpuTargets(), ", "));

  Expected<const Device &> device = getDeviceFor(target.name, options.device);
  if (!device)
    return device.takeError();
  if (!device->canRun(target))
    return createStringError("this GPU cannot run target '" + target.name +
                             "': " + describe(*device));
  return &*device;
}

std::vector<std::string> qgemm::getRunnableTargets(int ordinal) {
  Expected<const Device &> device = Device::get(ordinal);
  std::vector<std::string> names = getCpuTargets();
  for (const Target &target : getTargets())
    if (device && device->canRun(target))
      names.push_back(target.name.str());
  consumeError(device.takeError());
  return names;
}
