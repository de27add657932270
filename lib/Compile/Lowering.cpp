#include "qgemm/Compile/Lowering.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "qgemm/Compile/Report.h"
#include "qgemm/Compile/TuningFile.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Pipelines/Stages.h"
#include "qgemm/Support/CheckLimits.h"

using namespace mlir;
using namespace mlir::qgemm;

static void setSchedules(Operation *root, StringRef schedule) {
  if (!schedule.empty())
    root->walk([&](MatmulOp op) {
      op->setAttr(QGemmDialect::kScheduleAttr,
                  StringAttr::get(op.getContext(), schedule));
    });
}

/// A module that holds only a copy of `function`, or null.
static OwningOpRef<ModuleOp> isolate(func::FuncOp function,
                                     StringRef schedule) {
  WalkResult walk = function.walk([](SymbolUserOpInterface op) {
    op->emitOpError("refers to something outside the entry function, which "
                    "must stand alone");
    return WalkResult::interrupt();
  });
  if (walk.wasInterrupted())
    return nullptr;

  func::FuncOp entry = function.clone();
  entry.setName(kEntrySymbol);
  entry.setPublic();
  setSchedules(entry, schedule);
  OwningOpRef<ModuleOp> module = ModuleOp::create(entry.getLoc());
  module->push_back(entry);
  return module;
}

std::string qgemm::findTuning(Source &source, const Target &target,
                              const CompileOptions &options) {
  return options.tuning ? *options.tuning
                        : printTuning(TuningFile().findFor(source, target));
}

static llvm::Error runPasses(Source &source, ModuleOp module,
                             function_ref<void(OpPassManager &)> build) {
  auto manager = PassManager::on<ModuleOp>(module.getContext());
  // LLVM is built without assertions, so only the verifier catches a bad pass.
  manager.enableVerifier();
  build(manager);
  return failed(manager.run(module)) ? source.takeErrors()
                                     : llvm::Error::success();
}

/// A module with copies of `function` and of the globals that it uses, under
/// names that are not the user's.
static OwningOpRef<ModuleOp> isolateWholeProgram(func::FuncOp function) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
  func::FuncOp main = function.clone();
  main.setName(whole::kMainSymbol);
  main.setPrivate();
  main->setDiscardableAttrs(DictionaryAttr::get(main.getContext()));
  SymbolTable from(function->getParentOp());
  llvm::StringMap<memref::GlobalOp> copies;
  main.walk([&](memref::GetGlobalOp op) {
    memref::GlobalOp &copy = copies[op.getName()];
    if (!copy) {
      module->push_back(
          copy = from.lookup<memref::GlobalOp>(op.getName()).clone());
      copy.setName("qgemm.global." + std::to_string(copies.size()));
      copy.setPrivate();
    }
    op.setName(copy.getName());
  });
  module->push_back(main);
  return module;
}

/// Moves the GPU's code out of `host`, to the end of `device`.
static void takeKernels(ModuleOp host, ModuleOp device) {
  if (auto own = host.lookupSymbol<ModuleOp>(kDeviceModule)) {
    device.getBody()->getOperations().splice(device.end(),
                                             own.getBody()->getOperations());
    own.erase();
  }
}

llvm::Expected<Lowered>
qgemm::lowerWholeProgram(Source &source, const Target &target,
                         function_ref<llvm::Error(ModuleOp)> lowerRegions) {
  OwningOpRef<ModuleOp> module = isolateWholeProgram(source.getFunction());
  if (llvm::Error error =
          runPasses(source, *module, [&](OpPassManager &manager) {
            whole::buildShapesPipeline(manager);
            buildOutlinePipeline(manager, target);
          }))
    return error;
  OwningOpRef<ModuleOp> device = ModuleOp::create(module->getLoc());
  if (auto regions = module->lookupSymbol<ModuleOp>(host::kRegionsModule)) {
    if (llvm::Error error = lowerRegions(regions))
      return error;
    takeKernels(regions, *device);
  }
  if (llvm::Error error =
          runPasses(source, *module, [&](OpPassManager &manager) {
            buildLinkPipeline(manager);
            whole::buildHostPipeline(manager, target);
          }))
    return error;
  takeKernels(*module, *device);
  llvm::json::Array report = readReport(*module);
  return Lowered{std::move(module), std::move(device), std::move(report)};
}

/// With the kernels in the same module.
static llvm::Expected<Lowered>
lowerInOnePiece(Source &source, const Target &target, StringRef schedule) {
  return lowerWholeProgram(source, target, [&](ModuleOp regions) {
    setSchedules(regions, schedule);
    for (auto function : regions.getOps<func::FuncOp>())
      if (failed(checkFunctionSize(function)))
        return source.takeErrors();
    return runPasses(source, regions, [&](OpPassManager &manager) {
      buildLoweringPipeline(manager, target);
    });
  });
}

llvm::Expected<Lowered> qgemm::lower(Source &source, const Target &target,
                                     const CompileOptions &options) {
  if (source.isWholeProgram())
    return lowerInOnePiece(source, target, options.schedule);
  OwningOpRef<ModuleOp> host = isolate(source.getFunction(), options.schedule);
  if (!host)
    return source.takeErrors();

  host.get()->setAttr(
      kTuningAttr,
      StringAttr::get(host->getContext(), findTuning(source, target, options)));

  if (llvm::Error error = runPasses(source, *host, [&](OpPassManager &manager) {
        if (options.emulate)
          buildEmulationPipeline(manager, target);
        else
          buildLoweringPipeline(manager, target);
      }))
    return error;

  auto device = host->lookupSymbol<ModuleOp>(kDeviceModule);
  if (device)
    device->remove();
  else
    device = ModuleOp::create(host->getLoc());
  llvm::json::Array report = readReport(*host);
  return Lowered{std::move(host), device, std::move(report)};
}
