#include "qgemm/Dialect/Tile/Transforms/Backend.h"

#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;

void tile::Backend::loadDialects(MLIRContext *context) const {
  DialectRegistry registry;
  registerDialects(registry);
  context->appendDialectRegistry(registry);
  for (StringRef name : registry.getDialectNames())
    context->getOrLoadDialect(name);
}

const Target *tile::findTarget(Operation *op) {
  for (Operation *scope = op; scope; scope = scope->getParentOp())
    if (auto attribute = scope->getAttrOfType<TargetAttrInterface>(kTargetAttr))
      return &attribute.getTarget();
  emitError(op->getLoc(),
            "the module has no target; run qtile-set-target first");
  return nullptr;
}

void tile::addLLVMConversionPasses(OpPassManager &manager,
                                   ArrayRef<std::string> legalDialects) {
  manager.addPass(createLowerCalls());
  manager.addPass(createCSEPass());
  manager.addPass(createSCFToControlFlowPass());
  manager.addPass(createConvertToLLVM({llvm::to_vector(legalDialects)}));
  manager.addPass(createReconcileUnrealizedCastsPass());
}
