#include "qgemm/Runner/WholeProgram.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Compile/CodeGen.h"
#include "qgemm/Compile/Lowering.h"
#include "qgemm/Jit/TargetSelection.h"
#include "qgemm/Runtime/Errors.h"
#include "qgemm/Support/Emitter.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::run;

/// Copies the operands to the GPU, and the results back.
static Error callOnGpu(const Program &program, const QGemmCall &call) {
  SmallVector<Matrix> matrices;
  for (const Parameter &parameter : llvm::concat<const Parameter>(
           program.getArguments(), program.getResults()))
    matrices.push_back(Matrix::view(getElement(parameter),
                                    call.tensors[matrices.size()],
                                    parameter.type.getRank()));
  Expected<Invocation> invocation =
      Invocation::create(program, matrices, call.workspaceBytes);
  return invocation ? invocation->run() : invocation.takeError();
}

int32_t WholeProgram::enter(const Region *region, QGemmCall *call) {
  const Program &program = *region->program;
  Error error = program.runsOnGpu() && !call->isQuery
                    ? callOnGpu(program, *call)
                    : program.call(*call);
  if (!error && !call->isQuery && region->owner->observer)
    error = region->owner->observer(program, call->tensors);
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
  // That says why this machine cannot run it, even if there is no kernel.
  if (target && !target->isGpu())
    if (Error error = chooseDevice(*target, options).takeError())
      return error;
  const Target &cpu = target && target->runsOnHostCpu()
                          ? *target
                          : cantFail(lookupTarget("cpu"));
  StringRef name = target ? target->name : kReferenceTarget;
  std::unique_ptr<WholeProgram> program(
      new WholeProgram(std::move(source), name));

  Expected<Lowered> lowered = lowerWholeProgram(
      *program->source, target ? *target : cpu, [&](ModuleOp module) {
        return program->compileRegions(module, options);
      });
  if (!lowered)
    return lowered.takeError();
  // The only code for the target was that of the regions.
  for (auto function : lowered->host->getOps<LLVM::LLVMFuncOp>())
    function.removeTargetFeaturesAttr();
  Expected<std::string> object =
      generateCode(*program->source, *lowered->host, Machine::forKernels(cpu),
                   CodeForm::Object);
  if (!object)
    return object.takeError();
  if (Error error = program->code.load(*object, program->noGpuKernels))
    return error;
  return program;
}

Error WholeProgram::call(QGemmCall &call) const {
  if (code(call) == QGEMM_OK)
    return Error::success();
  return llvm::createStringError(Twine(qgemmGetLastError()));
}
