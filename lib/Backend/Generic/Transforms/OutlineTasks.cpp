// Makes each CPU kernel a QGemmTask, and hands it to the runtime's threads.

#include "Passes.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_OUTLINETASKS
#include "Passes.h.inc"

namespace {

LogicalResult outlineTask(KernelOp kernel) {
  if (!kernel.getTasks())
    return kernel.emitOpError("has no tasks; run qtile-rasterize-tiles first");
  Emitter host(kernel);
  Type pointer = host.getType<LLVM::LLVMPointerType>(), i64 = host.getI64Type();
  SmallVector<Value> captures = findCaptures(kernel);
  auto fields = llvm::map_to_vector(
      captures, [&](Value value) { return indexToInteger(host, value, i64); });
  Value context = storeStruct(host, fields);

  Emitter b(kernel.getLoc(), kernel.getContext());
  auto task = b.make<LLVM::LLVMFuncOp>(
      "qgemm.task",
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                  {pointer, i64, i64}),
      LLVM::Linkage::Internal);
  SymbolTable(kernel->getParentOfType<ModuleOp>()).insert(task);
  b.setInsertionPointToStart(task.addEntryBlock(b));
  Value all = b.make<LLVM::LoadOp>(
      context.getDefiningOp<LLVM::AllocaOp>().getElemType(),
      task.getArgument(0));
  SmallVector<Value> received;
  for (int64_t i : llvm::seq(std::ssize(fields)))
    received.push_back(b.make<LLVM::ExtractValueOp>(all, i));
  moveBody(b, kernel, captures, received,
           {task.getArgument(1), task.getArgument(2), b.i64(1)});

  for (auto buffer : collect<AllocOp>(task)) {
    b.setInsertionPoint(buffer);
    replaceOp(buffer,
              allocateLocal(
                  b, LLVM::LLVMArrayType::get(b.getI8Type(), buffer.getBytes()),
                  static_cast<int64_t>(buffer.getAlignment())));
  }

  Value nanoseconds = kernel.getNanoseconds();
  callRuntime(host, "qgemmRtParallelFor", nullptr,
              {host.make<LLVM::AddressOfOp>(task), context, kernel.getTasks(),
               nanoseconds ? nanoseconds : host.index(INT32_MAX)});
  reportKernel(kernel, task.getName());
  kernel.erase();
  return success();
}

struct OutlineTasks : impl::OutlineTasksBase<OutlineTasks> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), outlineTask)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
