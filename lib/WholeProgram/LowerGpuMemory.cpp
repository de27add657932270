// Has the runtime do what the host's code does with a GPU's buffers: allocate
// and free them, find the copies of globals, and read single elements. A buffer
// that the program returns is allocated in the caller's memory.

#include "Passes.h"
#include "qgemm/Dialect/Tile/Transforms/HostCode.h"
#include "qgemm/Runtime/Runtime.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_LOWERGPUMEMORY
#include "Passes.h.inc"

namespace {

/// On an allocation: the number of the result that it holds.
constexpr StringLiteral kResultAttr = "qhost.result";

int64_t getElementBytes(MemRefType type) {
  return type.getElementType().isIndex()
             ? sizeof(int64_t)
             : llvm::PowerOf2Ceil(
                   llvm::divideCeil(type.getElementTypeBitWidth(), 8));
}

Type getPointerType(Emitter &b) { return b.getType<LLVM::LLVMPointerType>(); }

Value getAddress(Emitter &b, Value buffer) {
  return b.make<LLVM::IntToPtrOp>(
      getPointerType(b),
      b.sext(b.make<memref::ExtractAlignedPointerAsIndexOp>(buffer),
             b.getI64Type()));
}

/// A function that allocates it is copied, as others may call that too.
void markResult(SymbolTable &symbols, func::FuncOp function, unsigned position,
                int64_t number) {
  Value buffer = function.front().getTerminator()->getOperand(position);
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  if (auto call = buffer.getDefiningOp<func::CallOp>()) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee.getBody().hasOneBlock())
      return;
    func::FuncOp copy = callee.clone();
    call.setCallee(symbols.insert(copy));
    markResult(symbols, copy, cast<OpResult>(buffer).getResultNumber(), number);
  } else if (auto allocation = buffer.getDefiningOp<memref::AllocOp>()) {
    allocation->setAttr(kResultAttr,
                        Builder(allocation).getI64IntegerAttr(number));
  }
}

/// Negative if a size is, or if the product could overflow.
Value countBytes(Emitter &b, MemRefType type, ValueRange sizes) {
  Value bytes = b.i64(getElementBytes(type)), isValid = b.boolean(true);
  Value estimate = b.constant(b.getF64Type(), 1.0 * getElementBytes(type));
  for (Value size : sizes) {
    bytes = b.mul(bytes, size);
    estimate = b.mul(estimate,
                     b.createOrFold<arith::SIToFPOp>(estimate.getType(), size));
    isValid = b.bitAnd(isValid, b.gt(size, -1));
  }
  return b.select(b.bitAnd(isValid, b.lt(estimate, 0x1p62)), bytes, -1);
}

template <typename Op>
  requires llvm::is_one_of<Op, memref::AllocOp, memref::AllocaOp>::value
void lower(Emitter &b, Op op) {
  auto sizes = llvm::map_to_vector(op.getMixedSizes(), [&](OpFoldResult size) {
    return isa<Value>(size) ? b.sext(cast<Value>(size), b.getI64Type())
                            : b.i64(*getConstantIntValue(size));
  });
  auto result = op->template getAttrOfType<IntegerAttr>(kResultAttr);
  Value data = tile::callRuntime(b, "qgemmRtAllocateOnGpu", getPointerType(b),
                                 {countBytes(b, op.getType(), sizes),
                                  b.i64(result ? result.getInt() : -1)});
  tile::replaceOp(op, makeDenseBuffer(b, op.getType(), data, sizes));
}

void lower(Emitter &b, memref::DeallocOp op) {
  tile::callRuntime(b, "qgemmRtFreeOnGpu", nullptr,
                    getAddress(b, op.getMemref()));
  op.erase();
}

void lower(Emitter &b, memref::LoadOp op) {
  auto layout = b.make<memref::ExtractStridedMetadataOp>(op.getMemRef());
  Value offset = layout.getOffset();
  for (auto [index, stride] : llvm::zip(op.getIndices(), layout.getStrides()))
    offset = b.add(offset, b.mul(index, stride));
  int64_t bytes = getElementBytes(op.getMemRefType());
  Value address = b.advance(getAddress(b, op.getMemRef()),
                            b.mul(b.sext(offset, b.getI64Type()), bytes));
  Value word = tile::callRuntime(b, "qgemmRtReadFromGpu", b.getI64Type(),
                                 {address, b.i64(bytes)});
  Type type = op.getType();
  tile::replaceOp(
      op, type.isIndex()
              ? b.sext(word, type)
              : b.bitcast(b.zext(word, b.getIntegerType(getElementBits(type))),
                          type));
}

/// Each context has its own copy of a variable, even of one on the host.
void findCopy(Emitter &b, memref::GetGlobalOp op) {
  MemRefType type = op.getType();
  auto sizes = llvm::map_to_vector(type.getShape(),
                                   [&](int64_t size) { return b.i64(size); });
  Value initial = b.make<memref::GetGlobalOp>(type, op.getName());
  Value data = tile::callRuntime(
      b, "qgemmRtFindGlobal", getPointerType(b),
      {getAddress(b, initial), countBytes(b, type, sizes), b.i64(isOnGpu(op))});
  tile::replaceOp(op, makeDenseBuffer(b, type, data, sizes));
}

/// A QGemmEntry is the only callee that takes one pointer and gives a status.
void passStream(Emitter &b, LLVM::CallOp call) {
  ValueRange operands = call.getArgOperands();
  if (call->getParentOfType<func::FuncOp>() && call.getResult() &&
      operands.size() == 1 && operands[0].getType() == getPointerType(b))
    b.make<LLVM::StoreOp>(
        tile::callRuntime(b, "qgemmRtGetStream", getPointerType(b), {}),
        b.advance(operands[0], offsetof(QGemmCall, stream)));
}

/// A flag that says that weights are ready is set only once they are.
void waitBeforeSetting(Emitter &b, memref::AtomicRMWOp op) {
  if (op->use_empty() && !isOnGpu(op->getParentOfType<func::FuncOp>()))
    tile::callRuntime(b, "qgemmRtReadFromGpu", b.getI64Type(),
                      {b.make<LLVM::ZeroOp>(getPointerType(b)), b.i64(0)});
}

LogicalResult checkBuffers(Operation *op) {
  for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                         ValueRange(op->getResults()))) {
    auto type = dyn_cast<MemRefType>(value.getType());
    if (isOnGpu(op) && type &&
        (!type.getElementType().isIntOrIndexOrFloat() ||
         getElementBytes(type) > 8 ||
         !(isa<memref::LoadOp>(op) ? type.isStrided()
                                   : type.getLayout().isIdentity())))
      return op->emitOpError() << "cannot have " << type << " on a GPU";
  }
  return success();
}

struct LowerGpuMemory : impl::LowerGpuMemoryBase<LowerGpuMemory> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(tile::rewriteEach<Operation *>(module, checkBuffers)))
      return signalPassFailure();
    SymbolTable symbols(module);
    if (auto main = symbols.lookup<func::FuncOp>(kMainSymbol);
        main && main.getBody().hasOneBlock())
      for (unsigned number : llvm::seq(main.getNumResults()))
        markResult(symbols, main, number, number);

    tile::lowerEach<LLVM::CallOp>(module, passStream);
    tile::lowerEach<memref::AtomicRMWOp>(module, waitBeforeSetting);
    tile::lowerEach<memref::GetGlobalOp>(module, [&](Emitter &b, auto op) {
      if (isOnGpu(op) ||
          !symbols.lookup<memref::GlobalOp>(op.getName()).getConstant())
        findCopy(b, op);
    });
    tile::lowerEach<memref::LoadOp, memref::DeallocOp, memref::AllocOp,
                    memref::AllocaOp>(module, [](Emitter &b, auto op) {
      if (isOnGpu(op))
        lower(b, op);
    });
  }
};

} // namespace
} // namespace mlir::qgemm::whole
