#include "qgemm/Jit/LoadedCode.h"

#include "qgemm/Compile/Lowering.h"
#include "qgemm/Compile/Machine.h"
#include "qgemm/Jit/LaunchLog.h"
#include "qgemm/Pipelines/Stages.h"
#include "qgemm/Runtime/Exported.h"
#include "qgemm/Runtime/WholeProgram.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

#include <bit>

using namespace mlir::qgemm;
namespace orc = llvm::orc;
using llvm::Error;

/// LLVM calls this to round to bf16, and libgcc has it only from GCC 13 on.
template <typename Float>
static __bf16 roundToBFloat(Float value) {
  llvm::APFloat number(value);
  bool isInexact = false;
  number.convert(llvm::APFloat::BFloat(), llvm::APFloat::rmNearestTiesToEven,
                 &isInexact);
  return std::bit_cast<__bf16>(
      static_cast<uint16_t>(number.bitcastToAPInt().getZExtValue()));
}

/// Ours go in by address, since `dlsym` does not find them when a host such as
/// Python has loaded this library with RTLD_LOCAL.
static Error defineSymbols(orc::LLJIT &jit, QGemmGpuModule &gpuModule) {
  orc::SymbolMap symbols;
  auto define = [&](llvm::StringRef name, auto *address) {
    symbols[jit.mangleAndIntern(name)] = orc::ExecutorSymbolDef::fromPtr(
        address, llvm::JITSymbolFlags::Exported);
  };
  define(kGpuModuleSymbol, &gpuModule);
  define("qgemmRtDispatch", qgemmRtDispatch);
  define("qgemmRtSelfCheck", qgemmRtSelfCheck);
  define("qgemmRtLaunch", LaunchLog::launch);
  define("qgemmRtMakeTensorMap", qgemmRtMakeTensorMap);
  define("qgemmRtParallelFor", qgemmRtParallelFor);
  define("qgemmRtPlanStreamK", qgemmRtPlanStreamK);
  define("qgemmRtReject", qgemmRtReject);
  define("qgemmRtRunProgram", qgemmRtRunProgram);
  define("qgemmRtAllocate", qgemmRtAllocate);
  define("qgemmRtFree", qgemmRtFree);
  define("qgemmRtCheck", qgemmRtCheck);
  define("qgemmRtFail", qgemmRtFail);
  define("qgemmRtRunGpuProgram", qgemmRtRunGpuProgram);
  define("qgemmRtGetStream", qgemmRtGetStream);
  define("qgemmRtAllocateOnGpu", qgemmRtAllocateOnGpu);
  define("qgemmRtFreeOnGpu", qgemmRtFreeOnGpu);
  define("qgemmRtFindGlobal", qgemmRtFindGlobal);
  define("qgemmRtReadFromGpu", qgemmRtReadFromGpu);
  define("__truncsfbf2", roundToBFloat<float>);
  define("__truncdfbf2", roundToBFloat<double>);

  // LLVM turns what a CPU lacks into calls to these, and through libm to libc.
  for (const char *library : {"libm.so.6", "libgcc_s.so.1"}) {
    auto generator = orc::DynamicLibrarySearchGenerator::Load(
        library, jit.getDataLayout().getGlobalPrefix());
    if (!generator)
      return generator.takeError();
    jit.getMainJITDylib().addGenerator(std::move(*generator));
  }
  return jit.getMainJITDylib().define(orc::absoluteSymbols(std::move(symbols)));
}

Error LoadedCode::load(llvm::StringRef object, QGemmGpuModule &gpuModule) {
  initializeBackEnds();
  std::unique_ptr<orc::LLJIT> jit;
  if (Error error = orc::LLJITBuilder()
                        .setLinkProcessSymbolsByDefault(false)
                        .setPlatformSetUp(orc::setUpInactivePlatform)
                        .create()
                        .moveInto(jit))
    return error;

  // A failed lookup only says that it failed. The cause comes here.
  auto cause = std::make_shared<std::string>();
  jit->getExecutionSession().setErrorReporter(
      [cause](Error error) { *cause += toString(std::move(error)) + "; "; });
  if (Error error = defineSymbols(*jit, gpuModule))
    return error;
  if (Error error =
          jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)))
    return error;
  llvm::Expected<orc::ExecutorAddr> address = jit->lookup(kEntrySymbol);
  if (!address)
    return llvm::createStringError("cannot link the generated code: " + *cause +
                                   toString(address.takeError()));
  entry = address->toPtr<QGemmEntry>();
  memory = std::move(jit);
  return Error::success();
}
