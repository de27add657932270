#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Embedding/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;

/// Says what the generated code may use, whatever the module's own machine is.
static void describeMachine(LLVM::LLVMFuncOp function, const Target &target) {
  if (target.isGpu() || target.features.empty())
    return;
  Builder b(function);
  function.setTargetFeaturesAttr(
      LLVM::TargetFeaturesAttr::get(b.getContext(), target.features));

  function.setPassthroughAttr(
      b.getArrayAttr({b.getStrArrayAttr({"prefer-vector-width", "512"}),
                      b.getStrArrayAttr({"min-legal-vector-width", "512"})}));
}

LogicalResult host::link(ModuleOp lowered, const Target &target,
                         ModuleOp module) {
  SymbolTable from(lowered), to(module);
  for (Operation &op : llvm::make_early_inc_range(lowered.getOps())) {
    StringAttr name = SymbolTable::getSymbolName(&op);
    Operation *other = to.lookup(name);
    auto function = dyn_cast<LLVM::LLVMFuncOp>(op);
    auto global = dyn_cast<LLVM::GlobalOp>(op);
    bool isOwn = function
                     ? !function.isExternal()
                     : global && global.getLinkage() != LLVM::Linkage::External;
    if (function && isOwn) {
      function.setLinkage(LLVM::Linkage::Internal);
      describeMachine(function, target);
    }
    if (!other)
      continue;
    auto declared = dyn_cast<LLVM::LLVMFuncOp>(other);
    if (!isOwn && function && declared &&
        declared.getFunctionType() == function.getFunctionType())
      from.erase(&op);
    else if (!isOwn || failed(from.renameToUnique(&op, {&to})))
      return other->emitError()
             << "the symbol " << name << " is one that qgemm's kernels need";
  }
  for (Operation &op : llvm::make_early_inc_range(lowered.getOps()))
    op.moveBefore(module.getBody(), module.getBody()->end());
  return success();
}
