// Moves the body of each function of one thread into a kernel in the device
// module, and leaves a call of qgemmRtLaunch in its place. The function's first
// argument is the thread's number in the one, and their count in the other.

#include "Passes.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Support/SourcePosition.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_LAUNCHKERNELS
#include "Passes.h.inc"

namespace {

constexpr int32_t kThreads = 128;

/// A thread whose assert fails has told the host, and only exits.
LogicalResult removeCalls(LLVM::LLVMFuncOp function) {
  for (auto call : tile::collect<LLVM::CallOp>(function)) {
    if (call.getCallee() != "qgemmRtFail")
      return emitError(call.getLoc(), "a linalg op's body cannot allocate or "
                                      "call a function on a GPU");
    call->getBlock()->splitBlock(call->getNextNode());
    Emitter(call).make<LLVM::ReturnOp>(ValueRange());
    call.erase();
  }
  IRRewriter rewriter(function.getContext());
  (void)eraseUnreachableBlocks(rewriter, function.getBody());
  tile::eraseDeadOps(function);
  return success();
}

void makeKernel(LLVM::LLVMFuncOp function, ModuleOp device, StringRef name,
                const tile::Backend &backend) {
  Emitter b(function.getLoc(), OpBuilder::atBlockEnd(device.getBody()));
  auto kernel = b.make<LLVM::LLVMFuncOp>(name, function.getFunctionType());
  if (ArrayAttr attributes = function.getArgAttrsAttr())
    kernel.setArgAttrsAttr(attributes);
  Block *entry = kernel.addEntryBlock(b), *body = &function.front();
  kernel.getBlocks().splice(kernel.end(), function.getBlocks());
  Block *exit = b.createBlock(&kernel.getBody(), kernel.end());
  b.make<LLVM::ReturnOp>(ValueRange());

  b.setInsertionPointToStart(entry);
  SmallVector<Value> arguments(entry->getArguments());
  Value thread = backend.beginGpuKernel(b, kernel, kThreads);
  Value count = std::exchange(arguments.front(), thread);
  b.make<LLVM::CondBrOp>(b.lt(thread, count), body, arguments, exit,
                         ValueRange());
}

void makeLauncher(LLVM::LLVMFuncOp function, StringRef name, int64_t number) {
  Emitter b(function);
  function.removeArgAttrsAttr();
  b.setInsertionPointToStart(function.addEntryBlock(b));
  Type pointer = b.getType<LLVM::LLVMPointerType>(), i32 = b.getI32Type();
  auto addresses = llvm::map_to_vector(function.getArguments(), [&](Value own) {
    return tile::storeStruct(b, own);
  });
  // A QGemmGpuKernel, without shared memory or clusters.
  Value description = tile::storeStruct(
      b, {tile::getString(b, name), b.i32(number), b.i32(kThreads), b.i32(0),
          b.i32(1), b.i32(0), b.i32(0)});
  Value status = tile::callRuntime(
      b, "qgemmRtLaunch", i32,
      {b.make<LLVM::AddressOfOp>(pointer, kGpuModuleSymbol), description,
       b.ceilDiv(function.getArgument(0), kThreads),
       tile::storeStruct(b, addresses),
       tile::callRuntime(b, "qgemmRtGetStream", pointer, {})});
  tile::callRuntime(b, "qgemmRtCheck", i32, status);
  b.make<LLVM::ReturnOp>(ValueRange());
}

struct LaunchKernels : impl::LaunchKernelsBase<LaunchKernels> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    if (auto machine = llvm::expectedToOptional(findGpu()))
      (*machine)->backend->registerDialects(registry);
  }

  llvm::Expected<const Target *> findGpu() const {
    llvm::Expected<const Target &> machine = lookupTarget(target);
    if (!machine)
      return machine.takeError();
    if (!machine->isGpu())
      return llvm::createStringError("'" + machine->name + "' is not a GPU");
    return &*machine;
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<const Target *> machine = findGpu();
    if (!machine) {
      emitError(module.getLoc(), toString(machine.takeError()));
      return signalPassFailure();
    }
    Emitter b(module.getLoc(), OpBuilder::atBlockEnd(module.getBody()));
    if (!module.lookupSymbol(kGpuModuleSymbol))
      b.make<LLVM::GlobalOp>(b.getI8Type(), false, LLVM::Linkage::External,
                             kGpuModuleSymbol, Attribute());
    auto device = b.make<ModuleOp>(kDeviceModule);
    SmallVector<Attribute> report;
    if (auto earlier = module->getAttrOfType<ArrayAttr>(kReportAttr))
      llvm::append_range(report, earlier);

    for (auto function : llvm::to_vector(module.getOps<LLVM::LLVMFuncOp>())) {
      if (!function->removeAttr(kOnGpuAttr))
        continue;
      if (failed(removeCalls(function)))
        return signalPassFailure();
      std::string name = "qgemm_loops_" + std::to_string(report.size());
      makeKernel(function, device, name, *(*machine)->backend);
      makeLauncher(function, name, std::ssize(report));
      report.push_back(b.getDictionaryAttr(
          {{"name", b.getStringAttr(name)},
           {"computes",
            b.getStringAttr("loops at " + spellSourcePosition(function))},
           {"threads", b.getI64IntegerAttr(kThreads)},
           {"shared_bytes", b.getI64IntegerAttr(0)}}));
    }
    module->setAttr(kReportAttr, b.getArrayAttr(report));
  }
};

} // namespace
} // namespace mlir::qgemm::whole
