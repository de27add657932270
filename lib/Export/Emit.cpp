#include "qgemm/Export/Emit.h"

#include "qgemm/Compile/CodeGen.h"
#include "qgemm/Compile/Lowering.h"
#include "qgemm/Dialect/Tile/Transforms/Assembler.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Jit/TargetSelection.h"

using namespace mlir;
using namespace mlir::qgemm;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;

static Error checkForm(const Target *target, EmitForm form, bool hasAssembler) {
  if (!target)
    return createStringError(
        "the reference target is an interpreter, and has no code to emit");
  if (!target->isGpu() && (form == EmitForm::Ptx || form == EmitForm::Cubin))
    return createStringError("ptx and cubin need a GPU target, but '" +
                             target->name + "' is a CPU");
  if (form == EmitForm::Cubin && !hasAssembler)
    return createStringError("a cubin needs ptxas, which is neither on PATH "
                             "nor in $CUDA_HOME/bin");
  return Error::success();
}

Expected<Emitted> qgemm::emit(Source &source, const CompileOptions &options,
                              EmitForm form, bool wantsResources) {
  const Target *target = nullptr;
  if (Error error = resolveTarget(options).moveInto(target))
    return error;
  std::shared_ptr<tile::Assembler> assembler =
      target ? target->backend->findAssembler() : nullptr;
  if (Error error = checkForm(target, form, assembler != nullptr))
    return error;
  Expected<Lowered> lowered = lower(source, *target, options);
  if (!lowered)
    return lowered.takeError();

  auto generate = [&](CodeForm codeForm) {
    return generateCode(source,
                        target->isGpu() ? *lowered->device : *lowered->host,
                        Machine::forKernels(*target), codeForm);
  };
  Emitted emitted{.report = std::move(lowered->report)};
  bool assembles = assembler && (wantsResources || form == EmitForm::Cubin);
  // IR alone skips the back end, so it can show what the back end refuses.
  if (assembles || form != EmitForm::LLVM)
    if (Error error = generate(CodeForm::Assembly).moveInto(emitted.code))
      return error;
  if (assembles) {
    Expected<std::string> cubin =
        assembler->assemble(emitted.code, target->name, emitted.report);
    if (!cubin)
      return cubin.takeError();
    if (form == EmitForm::Cubin)
      emitted.code = std::move(*cubin);
  }
  if (form == EmitForm::LLVM)
    if (Error error = generate(CodeForm::OptimizedIR).moveInto(emitted.code))
      return error;
  return emitted;
}
