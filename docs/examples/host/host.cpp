// A compiler from linalg to LLVM bitcode. qgemm takes the quantized products,
// and upstream's passes take the rest.
//
//   host MODEL.mlir MODEL.bc

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "qgemm/Dialect/QGemm/Transforms/Passes.h"
#include "qgemm/Pipelines/Pipelines.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

/// The host's own lowering, which knows nothing of qgemm.
static constexpr StringLiteral kLowering =
    "convert-elementwise-to-linalg,"
    "one-shot-bufferize{bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map},"
    "buffer-deallocation-pipeline,convert-bufferization-to-memref,"
    "convert-linalg-to-loops,expand-strided-metadata,lower-affine,"
    "convert-scf-to-cf,convert-math-to-llvm,convert-math-to-libm,"
    "convert-to-llvm,reconcile-unrealized-casts";

/// Makes the model's function one that C calls as `_mlir_ciface_encode`.
static LogicalResult exportFunction(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(functions))
    return emitError(module.getLoc(), "the model must be one function");
  func::FuncOp function = *functions.begin();
  function.setName("encode");
  function->setAttr("llvm.emit_c_interface",
                    UnitAttr::get(module.getContext()));
  for (unsigned number = 0; number < function.getNumArguments(); ++number)
    function.setArgAttr(number, "bufferization.writable",
                        BoolAttr::get(module.getContext(), false));
  return success();
}

static LogicalResult lower(ModuleOp module) {
  PassManager passes(module.getContext());
  passes.addPass(qgemm::createRaise());
  qgemm::buildCompilePipeline(passes, cantFail(qgemm::lookupTarget("cpu")),
                              /*inHost=*/true);
  if (failed(parsePassPipeline(kLowering, passes)))
    return failure();
  return passes.run(module);
}

static LogicalResult writeBitcode(ModuleOp module, StringRef path) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return failure();
  if (llvm::Error error = llvm::writeToOutput(path, [&](raw_ostream &file) {
        llvm::WriteBitcodeToFile(*code, file);
        return llvm::Error::success();
      }))
    return emitError(module.getLoc(), toString(std::move(error)));
  return success();
}

int main(int argc, char **argv) {
  if (argc != 3) {
    llvm::errs() << "usage: host MODEL.mlir MODEL.bc\n";
    return 2;
  }
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerAllPasses();
  qgemm::registerDialects(registry);

  // The handler also prints the remarks on products that are not raised.
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr files;
  SourceMgrDiagnosticHandler handler(files, &context);
  OwningOpRef<ModuleOp> module =
      parseSourceFile<ModuleOp>(argv[1], files, &context);
  return !module || failed(exportFunction(*module)) || failed(lower(*module)) ||
         failed(writeBitcode(*module, argv[2]));
}
