// Runs upstream's conversions on the host's code and on the device's, where an
// index has 32 bits.

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_CONVERTTOLLVM
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

LogicalResult lowerExits(func::FuncOp function) {
  for (auto exit : collect<ExitOp>(function)) {
    if (exit->getParentOp() != function)
      return exit.emitOpError("is still nested; run convert-scf-to-cf first");
    exit->getBlock()->splitBlock(exit->getNextNode());
    Emitter(exit).make<func::ReturnOp>(exit.getStatus());
    exit.erase();
  }
  IRRewriter rewriter(function.getContext());
  (void)eraseUnreachableBlocks(rewriter, function.getBody());
  return success();
}

LogicalResult convert(ModuleOp module, ArrayRef<std::string> legalDialects) {
  module->removeAttr(kTargetAttr);
  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(module.getName() == kDeviceModule ? 32 : 64);
  LLVMTypeConverter converter(context, options);
  RewritePatternSet patterns(context);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(*context);
  for (const std::string &name : legalDialects)
    target.addLegalDialect(name);
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(module, target, std::move(patterns));
}

struct ConvertToLLVM : impl::ConvertToLLVMBase<ConvertToLLVM> {
  using Base::Base;
  void runOnOperation() override {
    // The walk is post-order, so the device's module comes before the host's.
    if (failed(rewriteEach<func::FuncOp>(getOperation(), lowerExits)) ||
        failed(rewriteEach<ModuleOp>(getOperation(), [&](ModuleOp module) {
          return convert(module, legalDialects);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
