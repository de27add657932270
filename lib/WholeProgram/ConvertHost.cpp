// Runs upstream's conversions to the LLVM dialect, points their calls at our
// runtime, and adds the C entry.

#include "Passes.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Runtime/WholeProgram.h"
#include "qgemm/Support/Scalars.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_CONVERTHOST
#include "Passes.h.inc"

namespace {

LogicalResult convert(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.useGenericFunctions = true;
  LLVMTypeConverter converter(context, options);
  RewritePatternSet patterns(context);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  index::populateIndexToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns,
                                       /*approximateLog1p=*/false);
  populateMathToLibmConversionPatterns(patterns, /*benefit=*/0);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(module, target, std::move(patterns));
}

/// LLVM takes far longer over an array of numbers than over a string of bytes.
void storeAsBytes(LLVM::GlobalOp global) {
  auto elements = dyn_cast_if_present<ElementsAttr>(global.getValueOrNull());
  std::optional<ConstantData> data = ConstantData::read(elements);
  if (!data)
    return;
  std::vector<char> bytes = data->getBytes(elements.getNumElements());
  Builder b(global);
  global.setGlobalType(LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()));
  global.setValueAttr(b.getStringAttr(StringRef(bytes.data(), bytes.size())));
  global.setAlignment(64);
}

void describe(LLVM::LLVMFuncOp function) {
  Builder b(function);
  if (function.getName() == "qgemmRtFail")
    function.setPassthroughAttr(b.getStrArrayAttr({"noreturn"}));
  if (function.isExternal())
    return;
  // Functions are shared in order to be compiled once.
  function.setLinkage(LLVM::Linkage::Internal);
  function.setNoInline(true);
  if (function->removeAttr(kNoAliasAttr))
    for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
      if (isa<LLVM::LLVMPointerType>(type))
        function.setArgAttr(number, LLVM::LLVMDialect::getNoAliasAttrName(),
                            b.getUnitAttr());
}

void addEntry(ModuleOp module, ArrayRef<int64_t> signature) {
  Emitter b(module.getLoc(), OpBuilder::atBlockEnd(module.getBody()));
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  auto entry = b.make<LLVM::LLVMFuncOp>(
      kEntrySymbol, LLVM::LLVMFunctionType::get(b.getI32Type(), pointer));
  b.setInsertionPointToStart(entry.addEntryBlock(b));
  StringRef types = llvm::toStringRef(
      {reinterpret_cast<const uint8_t *>(signature.data() + 1),
       (signature.size() - 1) * sizeof(int64_t)});
  auto count = static_cast<int64_t>(types.size() / sizeof(QGemmParameter));
  auto number = [&](int64_t value) {
    return b.make<LLVM::ConstantOp>(b.getI64Type(), value);
  };
  SmallVector<Value> arguments = {
      b.make<LLVM::AddressOfOp>(pointer, kShapesSymbol),
      b.make<LLVM::AddressOfOp>(pointer, kMainSymbol),
      tile::getString(b, types, alignof(QGemmParameter)),
      number(signature[0]),
      number(count - signature[0]),
      entry.getArgument(0)};
  if (isOnGpu(module))
    arguments.push_back(
        b.make<LLVM::AddressOfOp>(Emitter(entry).make<LLVM::GlobalOp>(
            b.getI64Type(), /*isConstant=*/false, LLVM::Linkage::Internal,
            "qgemm.state", b.getI64IntegerAttr(0), alignof(void *))));
  b.make<LLVM::ReturnOp>(tile::callRuntime(
      b, isOnGpu(module) ? "qgemmRtRunGpuProgram" : "qgemmRtRunProgram",
      b.getI32Type(), arguments));
}

struct ConvertHost : impl::ConvertHostBase<ConvertHost> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(convert(module)))
      return signalPassFailure();
    llvm::for_each(module.getOps<LLVM::GlobalOp>(), storeAsBytes);
    llvm::for_each(module.getOps<LLVM::LLVMFuncOp>(), describe);
    SymbolTable symbols(module);
    for (auto [theirs, ours] :
         {std::pair("_mlir_memref_to_llvm_alloc", "qgemmRtAllocate"),
          {"_mlir_memref_to_llvm_free", "qgemmRtFree"},
          {"qgemmRtReport", "qgemmRtCheck"}})
      if (Operation *callee = symbols.lookup(theirs);
          callee && failed(symbols.rename(callee, ours)))
        return signalPassFailure();
    if (auto signature = dyn_cast_if_present<DenseI64ArrayAttr>(
            module->removeAttr(kSignatureAttr));
        signature && !signature.empty())
      addEntry(module, signature);
  }
};

} // namespace
} // namespace mlir::qgemm::whole
