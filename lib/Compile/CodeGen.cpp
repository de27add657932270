#include "qgemm/Compile/CodeGen.h"

#include "FatalErrors.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::Error;

/// Without a handler LLVM prints its diagnostics, and exits after an error.
static void collectError(const llvm::DiagnosticInfo *diagnostic, void *errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error)
    return;
  llvm::raw_string_ostream stream(*static_cast<std::string *>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
  stream << '\n';
}

static std::unique_ptr<llvm::Module>
translate(ModuleOp module, const llvm::TargetMachine &machine,
          llvm::LLVMContext &llvmContext) {
  MLIRContext &context = *module.getContext();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);

  // Translation already folds constants and picks alignments by the layout.
  llvm::DataLayout layout = machine.createDataLayout();
  module->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  StringAttr::get(&context, layout.getStringRepresentation()));
  module->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                  StringAttr::get(&context, machine.getTargetTriple().str()));
  return translateModuleToLLVMIR(module, llvmContext, "qgemm",
                                 /*disableVerification=*/true);
}

static void describeMachine(llvm::Function &function, const Machine &machine) {
  function.addFnAttr("target-cpu", machine.processor);
  // In an object for several targets, each function has its own.
  if (!function.hasFnAttribute("target-features"))
    function.addFnAttr("target-features", machine.features);
  if (!machine.tuning.empty())
    function.addFnAttr("tune-cpu", machine.tuning);
  // Intel's tuning would otherwise split each 512-bit vector in two.
  if (machine.triple.isX86()) {
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("min-legal-vector-width", "512");
  }
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // Our passes have vectorized already, so these would only cost time.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = false;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  bool isHot = machine.getOptLevel() == llvm::CodeGenOptLevel::Aggressive;
  builder
      .buildPerModuleDefaultPipeline(isHot ? llvm::OptimizationLevel::O3
                                           : llvm::OptimizationLevel::O1)
      .run(module, modules);
}

static void write(llvm::Module &module, llvm::TargetMachine &machine,
                  CodeForm form, SmallVectorImpl<char> &code) {
  llvm::raw_svector_ostream stream(code);
  if (form == CodeForm::OptimizedIR) {
    stream << module;
    return;
  }
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr,
                                  form == CodeForm::Object
                                      ? llvm::CodeGenFileType::ObjectFile
                                      : llvm::CodeGenFileType::AssemblyFile))
    llvm::report_fatal_error("the back end cannot write this kind of file");
  passes.run(module);
}

namespace {
/// After a fatal error it is in no state to be destroyed, and is leaked.
struct Translation {
  std::string errors;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> backEnd;
  std::unique_ptr<llvm::Module> module;
};
} // namespace

static llvm::Expected<std::string> finish(std::unique_ptr<Translation> pending,
                                          const Machine &machine,
                                          CodeForm form) {
  llvm::SmallString<0> code;
  Error error = catchFatalErrors([&]() -> Error {
    std::unique_ptr<Translation> own = std::move(pending);
    llvm::raw_string_ostream complaints(own->errors);
    if (!llvm::verifyModule(*own->module, &complaints)) {
      for (llvm::Function &function : *own->module)
        if (!function.isDeclaration())
          describeMachine(function, machine);
      optimize(*own->module, *own->backEnd);
      write(*own->module, *own->backEnd, form, code);
    }
    if (!own->errors.empty())
      llvm::report_fatal_error(StringRef(own->errors).rtrim());
    return Error::success();
  });
  if (error)
    return error;
  return std::string(code);
}

llvm::Expected<CodeJob> qgemm::prepareCode(Source &source, ModuleOp module,
                                           const Machine &machine,
                                           CodeForm form) {
  std::unique_ptr<Translation> pending;
  Error error = catchFatalErrors([&]() -> Error {
    auto own = std::make_unique<Translation>();
    own->context.setDiagnosticHandlerCallBack(collectError, &own->errors);
    own->backEnd = machine.createTargetMachine();
    own->module = translate(module, *own->backEnd, own->context);
    if (!own->module)
      return source.takeErrors();
    pending = std::move(own);
    return Error::success();
  });
  if (error)
    return error;
  return CodeJob([pending = std::move(pending), machine, form]() mutable {
    return finish(std::move(pending), machine, form);
  });
}

llvm::Expected<std::string> qgemm::generateCode(Source &source, ModuleOp module,
                                                const Machine &machine,
                                                CodeForm form) {
  llvm::Expected<CodeJob> job = prepareCode(source, module, machine, form);
  if (!job)
    return job.takeError();
  return (*job)();
}
