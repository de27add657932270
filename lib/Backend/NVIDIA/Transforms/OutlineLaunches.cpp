// Moves each `qtile.kernel` into an `llvm.func` in the device module, assigns
// offsets to its buffers in shared memory, and leaves a call of qgemmRtLaunch
// on the host.

#include "Passes.h"
#include "SharedMemory.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_OUTLINELAUNCHES
#include "Passes.h.inc"

namespace {

constexpr int64_t kTensorMapBytes = 128, kTensorMapAlignment = 64;
/// What the driver's type has, from CUDA 13 on.
constexpr int64_t kHostMapAlignment = 128;
/// An index has 32 bits, in which a block adds the grid's size to its task.
constexpr int64_t kMostBlocks = int64_t{1} << 30;
constexpr int64_t kSharedAlignment = 1024;
constexpr StringLiteral kSharedSymbol = "qgemm_shared";

Type getBytesType(Builder &b, int64_t bytes) {
  return LLVM::LLVMArrayType::get(b.getI8Type(), bytes);
}

ModuleOp createDeviceModule(ModuleOp host) {
  Emitter b(host.getLoc(), host.getContext());
  b.setInsertionPointToEnd(host.getBody());
  b.make<LLVM::GlobalOp>(b.getI8Type(), false, LLVM::Linkage::External,
                         kGpuModuleSymbol, Attribute());
  auto device = b.make<ModuleOp>(kDeviceModule);
  b.setInsertionPointToStart(device.getBody());
  b.make<LLVM::GlobalOp>(getBytesType(b, 0), false, LLVM::Linkage::External,
                         kSharedSymbol, Attribute(), kSharedAlignment,
                         kSharedMemory);
  return device;
}

/// Returns the bytes used. The strictest alignment goes first, to leave no
/// gaps.
int64_t layOutSharedMemory(LLVM::LLVMFuncOp function) {
  SmallVector<AllocOp> buffers = collect<AllocOp>(function);
  llvm::sort(buffers, [](AllocOp lhs, AllocOp rhs) {
    if (lhs.getAlignment() != rhs.getAlignment())
      return lhs.getAlignment() > rhs.getAlignment();
    return lhs->isBeforeInBlock(rhs);
  });
  uint64_t end = 0;
  for (AllocOp buffer : buffers) {
    Emitter b(buffer);
    uint64_t start = llvm::alignTo(end, buffer.getAlignment());
    end = start + buffer.getBytes();
    Value shared = b.make<LLVM::AddressOfOp>(buffer.getType(), kSharedSymbol);
    replaceOp(buffer, b.advance(shared, start));
  }
  return static_cast<int64_t>(end);
}

LLVM::LLVMFuncOp outline(KernelOp kernel, ModuleOp device, StringRef name,
                         ValueRange captures, ValueRange arguments,
                         int32_t threads) {
  Emitter b(kernel.getLoc(), kernel.getContext());
  b.setInsertionPointToEnd(device.getBody());
  auto function = b.make<LLVM::LLVMFuncOp>(
      name, LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                        llvm::to_vector(arguments.getTypes())));
  function->setAttr("nvvm.kernel", b.getUnitAttr());
  // With both of these a product gets every register, and setmaxnreg works.
  function->setAttr("nvvm.maxntid", b.getDenseI32ArrayAttr({threads, 1, 1}));
  if (getSchedule(kernel).isMatmul())
    function->setAttr("nvvm.minctasm", b.getI32IntegerAttr(static_cast<int32_t>(
                                           getSchedule(kernel).blocks)));

  if (auto cluster = static_cast<int32_t>(getSchedule(kernel).getClusterSize());
      cluster > 1)
    function->setAttr("nvvm.cluster_dim",
                      b.getDenseI32ArrayAttr({cluster, 1, 1}));
  for (auto [i, capture] : llvm::enumerate(captures)) {
    if (!capture.getDefiningOp<TensorMapOp>())
      continue;
    // Unless it is a grid constant, the map is copied where TMA cannot read it.
    function.setArgAttr(i, "llvm.byval",
                        TypeAttr::get(getBytesType(b, kTensorMapBytes)));
    function.setArgAttr(i, "llvm.align",
                        b.getI64IntegerAttr(kTensorMapAlignment));
    function.setArgAttr(i, "nvvm.grid_constant", b.getUnitAttr());
  }
  b.setInsertionPointToStart(function.addEntryBlock(b));
  // Blocks that split a tile's K have the same tasks.
  int64_t split = getSchedule(kernel).splitK;
  Value first = b.div(b.make<NVVM::BlockIdXOp>(b.getI32Type()), split);
  SmallVector<Value> tasks = {first, b.add(first, 1), b.i32(1)};
  // Any other kernel has a block for each task. What LLVM would hoist out of a
  // loop there only takes registers.
  if (getSchedule(kernel).isMatmul() || getSchedule(kernel).persistent)
    tasks = {first, function.getArguments().back(),
             b.div(b.make<NVVM::GridDimXOp>(b.getI32Type()), split)};
  moveBody(b, kernel, captures, function.getArguments(), tasks);
  // LLVM keeps a local in a register only if no branch comes before it.
  b.setInsertionPointToStart(&function.front());
  for (auto local : collect<LLVM::AllocaOp>(function)) {
    local.setOperand(b.i32(1));
    local->moveBefore(b.getBlock(), b.getInsertionPoint());
  }
  return function;
}

void launch(KernelOp kernel, ModuleOp device, int32_t number) {
  Emitter b(kernel);
  const Schedule &schedule = getSchedule(kernel);
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  std::string name = "qgemm_kernel_" + std::to_string(number);
  auto threads = static_cast<int32_t>(countBlockThreads(kernel));

  b.make<RequireOp>("the number of a GPU kernel's tiles", kernel.getTasks(),
                    b.index(0), b.index(kMostBlocks / schedule.splitK));
  SmallVector<Value> captures = findCaptures(kernel), arguments, addresses;
  for (Value capture : captures)
    arguments.push_back(indexToInteger(b, capture, b.getI32Type()));
  arguments.push_back(indexToInteger(b, kernel.getTasks(), b.getI32Type()));
  for (Value argument : arguments)
    addresses.push_back(argument.getDefiningOp<TensorMapOp>()
                            ? argument
                            : storeStruct(b, argument));
  int64_t sharedBytes = layOutSharedMemory(
      outline(kernel, device, name, captures, arguments, threads));
  // Two clusters that shared SMs could each hold tensor memory that a block of
  // the other waits for. With this much, no SM has room for two blocks.
  if (usesTcgen05(schedule) && schedule.getClusterSize() > 1)
    sharedBytes =
        std::max(sharedBytes, findArchitecture(kernel)->sharedBytes / 2 + 1);

  Value description = storeStruct(
      b, {getString(b, name), b.i32(number), b.i32(threads), b.i32(sharedBytes),
          b.i32(schedule.getClusterSize()), b.i32(schedule.persistent),
          b.i32(schedule.dependentLaunch)});
  Value stream = b.make<StreamOp>(
      kernel->getParentOfType<FunctionOpInterface>().getArgument(0));
  exitOnError(
      b, callRuntime(b, "qgemmRtLaunch", b.getI32Type(),
                     {b.make<LLVM::AddressOfOp>(pointer, kGpuModuleSymbol),
                      description, b.div(kernel.getTasks(), schedule.cluster),
                      storeStruct(b, addresses), stream}));
  kernel.addToReport("threads", b.getI64IntegerAttr(threads));
  kernel.addToReport("shared_bytes", b.getI64IntegerAttr(sharedBytes));
  reportKernel(kernel, name);
  kernel.erase();
}

void makeTensorMap(TensorMapOp op) {
  Emitter b(op);
  Value map =
      allocateLocal(b, getBytesType(b, kTensorMapBytes), kHostMapAlignment);
  auto number = [&](auto value) { return b.i64(static_cast<int64_t>(value)); };
  Value boxRows = b.index(op.getBox()[kRow]);
  if (op.getLast())
    boxRows = b.add(b.rem(b.sub(op.getRows(), 1), boxRows), 1);
  exitOnError(
      b, callRuntime(b, "qgemmRtMakeTensorMap", b.getI32Type(),
                     {map, op.getData(), number(op.getElementBytes()),
                      op.getRows(), op.getColumns(), op.getStride(), boxRows,
                      number(op.getBox()[kColumn]), number(op.getSwizzle()),
                      op.getCount() ? op.getCount() : b.i64(0),
                      op.getEvery() ? op.getEvery() : b.i64(0)}));
  replaceOp(op, map);
}

struct OutlineLaunches : impl::OutlineLaunchesBase<OutlineLaunches> {
  void runOnOperation() override {
    ModuleOp device;
    int32_t number = 0;
    for (auto kernel : collect<KernelOp>(getOperation())) {
      if (!kernel.getTasks()) {
        kernel.emitOpError("has no tasks; run qtile-rasterize-tiles first");
        return signalPassFailure();
      }
      if (failed(checkSharedMemoryPlan(kernel)))
        return signalPassFailure();
      if (!device)
        device = createDeviceModule(getOperation());
      launch(kernel, device, number++);
    }
    llvm::for_each(collect<TensorMapOp>(getOperation()), makeTensorMap);
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
