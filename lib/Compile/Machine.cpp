#include "qgemm/Compile/Machine.h"

#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <mutex>

using namespace mlir::qgemm;

/// Sets what LLVM only exposes as a flag. Our copy of LLVM is private, so a
/// host with its own is not affected.
static void setFlag(llvm::StringRef name, llvm::StringRef value) {
  llvm::cl::getRegisteredOptions().at(name)->addOccurrence(0, name, value);
}

static void initializeLLVM() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();
#define QGEMM_LLVM_TARGET(name)                                                \
  LLVMInitialize##name##TargetInfo();                                          \
  LLVMInitialize##name##Target();                                              \
  LLVMInitialize##name##TargetMC();                                            \
  LLVMInitialize##name##AsmPrinter();
#define QGEMM_LLVM_ASM_PARSER(name) LLVMInitialize##name##AsmParser();
#include "qgemm/Target/LLVMTargets.def"

  for (const tile::Backend *backend : getBackends())
    for (llvm::StringRef flag : backend->getLLVMFlags())
      setFlag(flag, "true");
  // The schedule has unrolled the loops that matter. Short loops of a known
  // length still unroll fully.
  setFlag("unroll-runtime", "false");
  setFlag("unroll-allow-partial", "false");
}

void mlir::qgemm::initializeBackEnds() {
  static std::once_flag once;
  std::call_once(once, initializeLLVM);
}

/// The oldest processor of this host's kind, tuned for the actual one.
static Machine getHostBaseline() {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  return {.triple = triple,
          .processor = triple.isX86() ? "x86-64" : "generic",
          .tuning = llvm::sys::getHostCPUName().str()};
}

Machine Machine::forKernels(const Target &target) {
  Machine machine = getHostBaseline();
  if (llvm::Triple triple(target.triple);
      !target.triple.empty() && triple.getArch() != machine.triple.getArch())
    machine = {.triple = triple,
               .processor = target.processor.str(),
               .tuning = target.isGpu() ? "" : "generic"};
  machine.features = target.features.str();
  return machine;
}

Machine Machine::forEmulation() {
  llvm::SubtargetFeatures features;
  for (const auto &[name, isPresent] : llvm::sys::getHostCPUFeatures())
    features.AddFeature(name, isPresent);
  Machine machine = getHostBaseline();
  machine.features = features.getString();
  return machine;
}

Machine Machine::forLauncher() {
  Machine machine = getHostBaseline();
  machine.effort = llvm::CodeGenOptLevel::Less;
  return machine;
}

std::unique_ptr<llvm::TargetMachine> Machine::createTargetMachine() const {
  initializeBackEnds();
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backEnd)
    llvm::report_fatal_error(llvm::StringRef(error));
  // The default options neither contract a separate multiply and add nor flush
  // subnormals, and results depend on that.
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, processor, features, llvm::TargetOptions(), llvm::Reloc::PIC_,
      llvm::CodeModel::Small, effort));
}
