#include "qgemm/Compile/Lowering.h"

#include "qgemm/Compile/Report.h"
#include "qgemm/Compile/TuningFile.h"
#include "qgemm/Pipelines/Stages.h"

using namespace mlir;
using namespace mlir::qgemm;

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
  if (!schedule.empty())
    entry.walk([&](MatmulOp op) {
      op->setAttr(QGemmDialect::kScheduleAttr,
                  StringAttr::get(op.getContext(), schedule));
    });
  OwningOpRef<ModuleOp> module = ModuleOp::create(entry.getLoc());
  module->push_back(entry);
  return module;
}

std::string qgemm::findTuning(Source &source, const Target &target,
                              const CompileOptions &options) {
  return options.tuning ? *options.tuning
                        : printTuning(TuningFile().findFor(source, target));
}

llvm::Expected<Lowered> qgemm::lower(Source &source, const Target &target,
                                     const CompileOptions &options) {
  OwningOpRef<ModuleOp> host = isolate(source.getFunction(), options.schedule);
  if (!host)
    return source.takeErrors();

  host.get()->setAttr(
      kTuningAttr,
      StringAttr::get(host->getContext(), findTuning(source, target, options)));

  auto manager = PassManager::on<ModuleOp>(host->getContext());
  // LLVM is built without assertions, so only the verifier catches a bad pass.
  manager.enableVerifier();
  if (options.emulate)
    buildEmulationPipeline(manager, target);
  else
    buildLoweringPipeline(manager, target);
  if (failed(manager.run(*host)))
    return source.takeErrors();

  auto device = host->lookupSymbol<ModuleOp>(kDeviceModule);
  if (device)
    device->remove();
  else
    device = ModuleOp::create(host->getLoc());
  llvm::json::Array report = readReport(*host);
  return Lowered{std::move(host), device, std::move(report)};
}
