#include "qgemm/Runner/WholeProgram.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Compile/Lowering.h"
#include "qgemm/Jit/TargetSelection.h"
#include "qgemm/Runtime/Errors.h"
#include "qgemm/Support/Emitter.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

Error WholeProgram::observe(const Program &region,
                            const QGemmTensor *tensors) const {
  if (!device)
    return observer(region, tensors);
  SmallVector<Matrix> matrices;
  for (const Parameter &parameter : llvm::concat<const Parameter>(
           region.getArguments(), region.getResults())) {
    const QGemmTensor &tensor = tensors[matrices.size()];
    Expected<Matrix> copy = allocate(
        parameter,
        reference::toExtents(ArrayRef(tensor.shape, parameter.type.getRank())));
    if (!copy)
      return copy.takeError();
    if (Error error =
            device->copyToHost(copy->getData(), tensor.data, copy->getBytes()))
      return error;
    matrices.push_back(*copy);
  }
  return observer(region, describeMatrices(region, matrices).data());
}

int32_t WholeProgram::enter(const Region *region, QGemmCall *call) {
  Error error = region->program->call(*call);
  if (!error && !call->isQuery && region->owner->observer)
    error = region->owner->observe(*region->program, call->tensors);
  return error ? runtime::fail(QGEMM_BAD_ARGUMENT, toString(std::move(error)))
               : QGEMM_OK;
}

/// Replaces `function` by a QGemmEntry that calls `callee(context, call)`.
static void forward(func::FuncOp function, uintptr_t callee,
                    uintptr_t context) {
  Emitter b(function);
  Type pointer = b.getType<LLVM::LLVMPointerType>(), status = b.getI32Type();
  auto entry = b.make<LLVM::LLVMFuncOp>(
      function.getName(), LLVM::LLVMFunctionType::get(status, pointer));
  function.erase();
  b.setInsertionPointToStart(entry.addEntryBlock(b));
  auto address = [&](uintptr_t number) -> Value {
    return b.make<LLVM::IntToPtrOp>(pointer,
                                    b.i64(static_cast<int64_t>(number)));
  };
  auto call = b.make<LLVM::CallOp>(
      LLVM::LLVMFunctionType::get(status, {pointer, pointer}),
      ValueRange{address(callee), address(context), entry.getArgument(0)});
  b.make<LLVM::ReturnOp>(call.getResult());
}

Error WholeProgram::compileRegions(ModuleOp module, CompileOptions options) {
  options.entry.clear();
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    std::string text = printWithLocations(function);
    Region &region = regions.emplace_back(Region{this});
    if (Error error = Program::compile({text, "region"}, options)
                          .moveInto(region.program))
      return error;
    for (const std::string &warning : region.program->getWarnings())
      source->addWarning(warning);
    for (llvm::json::Value kernel : region.program->getReport()) {
      (*kernel.getAsObject())["region"] = function.getName().str();
      report.push_back(std::move(kernel));
    }
    forward(function, reinterpret_cast<uintptr_t>(&enter),
            reinterpret_cast<uintptr_t>(&region));
  }
  return Error::success();
}

Expected<std::unique_ptr<WholeProgram>>
WholeProgram::compile(std::unique_ptr<Source> source,
                      const CompileOptions &options) {
  const Target *target = nullptr;
  if (Error error = resolveTarget(options).moveInto(target))
    return error;
  if (options.simulation && options.simulation->ptx)
    return fail("--ptx needs a function whose ops all go into kernels");
  const Device *device = nullptr;
  if (target)
    if (Error error = chooseDevice(*target, options).moveInto(device))
      return error;
  // The target of the other ops.
  const Target &own = target && (target->isGpu() || target->runsOnHostCpu())
                          ? *target
                          : cantFail(lookupTarget("cpu"));
  StringRef name = target ? target->name : kReferenceTarget;
  std::unique_ptr<WholeProgram> program(
      new WholeProgram(std::move(source), name, device));

  Expected<Lowered> lowered = lowerWholeProgram(
      *program->source, target ? *target : own, [&](ModuleOp module) {
        return program->compileRegions(module, options);
      });
  if (!lowered)
    return lowered.takeError();
  // The only code that needed the target's features was that of the regions.
  for (auto function : lowered->host->getOps<LLVM::LLVMFuncOp>())
    function.removeTargetFeaturesAttr();
  if (Error error = WholeCode::load(*program->source, *lowered, own, device,
                                    options.simulation.value_or(Simulation()))
                        .moveInto(program->code))
    return error;
  for (llvm::json::Value &kernel : lowered->report)
    program->report.push_back(std::move(kernel));
  return program;
}
