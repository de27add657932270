// Moves the lowered regions into the host's module, and gives each declaration
// that qtile-outline-regions left a body, which calls the region's entry. That
// body is upstream ops on tensors and buffers, which the host lowers as its
// own.

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "qgemm/Dialect/Tile/IR/Symbols.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_LINKREGIONS
#include "qgemm/Embedding/Passes.h.inc"

namespace {

constexpr StringLiteral kReport = "qgemmRtReport";

/// Fills in a QGemmCall on the stack.
class Caller {
public:
  Caller(func::FuncOp function, LLVM::LLVMFuncOp entry)
      : function(function), entry(entry),
        b(function.getLoc(), OpBuilder::atBlockEnd(function.addEntryBlock())) {}

  void define() {
    size_t count = function.getNumArguments() + function.getNumResults();
    tensors = allocateZeros(count * sizeof(QGemmTensor));
    call = allocateZeros(sizeof(QGemmCall));
    store(tensors, call, offsetof(QGemmCall, tensors));
    size_t number = 0;
    for (Value tensor : function.getArguments())
      describe(number++, b.make<bufferization::ToBufferOp>(
                             getBufferType(tensor.getType()), tensor,
                             /*read_only=*/true));
    invoke(/*isQuery=*/true);

    SmallVector<Value> buffers;
    for (Type type : function.getResultTypes()) {
      buffers.push_back(allocateResult(number, getBufferType(type)));
      describe(number++, buffers.back());
    }
    Value workspace = b.make<memref::AllocOp>(
        MemRefType::get({ShapedType::kDynamic}, b.getI8Type()),
        loadSize(call, offsetof(QGemmCall, workspaceBytes)),
        b.getI64IntegerAttr(QGEMM_WORKSPACE_ALIGNMENT));
    store(getAddress(workspace), call, offsetof(QGemmCall, workspace));
    invoke(/*isQuery=*/false);

    SmallVector<Value> results;
    for (auto [buffer, type] : llvm::zip(buffers, function.getResultTypes()))
      results.push_back(b.make<bufferization::ToTensorOp>(
          type, buffer, /*restrict=*/true, /*writable=*/true));
    b.make<func::ReturnOp>(results);
  }

private:
  static MemRefType getBufferType(Type tensor) {
    auto type = cast<RankedTensorType>(tensor);
    return MemRefType::get(type.getShape(), type.getElementType());
  }

  static size_t getShapeOffset(size_t number, int64_t dim) {
    return number * sizeof(QGemmTensor) + offsetof(QGemmTensor, shape) +
           dim * sizeof(int64_t);
  }

  Value allocateZeros(size_t bytes) {
    auto type = LLVM::LLVMArrayType::get(b.getI8Type(), bytes);
    Value memory = allocateLocal(b, type, alignof(int64_t));
    b.make<LLVM::StoreOp>(b.make<LLVM::ZeroOp>(type), memory);
    return memory;
  }

  void store(Value value, Value base, size_t offset) {
    if (value.getType().isIndex())
      value = b.sext(value, b.getI64Type());
    b.make<LLVM::StoreOp>(value, b.advance(base, offset));
  }

  Value loadSize(Value base, size_t offset) {
    return b.sext(b.make<LLVM::LoadOp>(b.getI64Type(), b.advance(base, offset)),
                  b.getIndexType());
  }

  Value getAddress(Value buffer) {
    return b.make<LLVM::IntToPtrOp>(
        call.getType(),
        b.sext(b.make<memref::ExtractAlignedPointerAsIndexOp>(buffer),
               b.getI64Type()));
  }

  void describe(size_t number, Value buffer) {
    size_t start = number * sizeof(QGemmTensor);
    store(getAddress(buffer), tensors, start + offsetof(QGemmTensor, data));
    Value stride = b.index(1);
    int64_t rank = cast<MemRefType>(buffer.getType()).getRank();
    for (int64_t dim : llvm::reverse(llvm::seq(rank))) {
      Value size = b.createOrFold<memref::DimOp>(buffer, dim);
      store(size, tensors, getShapeOffset(number, dim));
      store(stride, tensors,
            start + offsetof(QGemmTensor, strides) + dim * sizeof(int64_t));
      stride = b.mul(stride, size);
    }
  }

  Value allocateResult(size_t number, MemRefType type) {
    SmallVector<Value> sizes;
    for (int64_t dim : llvm::seq(type.getRank()))
      if (type.isDynamicDim(dim))
        sizes.push_back(loadSize(tensors, getShapeOffset(number, dim)));
    return b.make<memref::AllocOp>(type, sizes, b.getI64IntegerAttr(64));
  }

  void invoke(bool isQuery) {
    store(b.i64(isQuery), call, offsetof(QGemmCall, isQuery));
    Value status = b.make<LLVM::CallOp>(entry, call).getResult();
    status =
        b.make<LLVM::CallOp>(status.getType(), kReport, status).getResult();
    b.make<cf::AssertOp>(b.eq(status, static_cast<int>(QGEMM_OK)),
                         "a qgemm kernel failed");
  }

  func::FuncOp function;
  LLVM::LLVMFuncOp entry;
  Emitter b;
  Value tensors, call;
};

LogicalResult linkRegions(ModuleOp regions, const Target &target) {
  auto module = cast<ModuleOp>(regions->getParentOp());
  SmallVector<std::pair<func::FuncOp, LLVM::LLVMFuncOp>> pairs;
  SymbolTable entries(regions);
  for (auto declaration : module.getOps<func::FuncOp>())
    if (auto entry = entries.lookup<LLVM::LLVMFuncOp>(declaration.getName());
        entry && !entry.isExternal() && declaration.isExternal()) {
      // Nothing refers to it yet. A clash would cost a walk of the module.
      entry.setName((entry.getName() + ".entry").str());
      pairs.emplace_back(declaration, entry);
    }
  Emitter b(regions.getLoc(), OpBuilder::atBlockBegin(regions.getBody()));
  b.make<LLVM::LLVMFuncOp>(
      kReport, LLVM::LLVMFunctionType::get(b.getI32Type(), b.getI32Type()));
  if (failed(link(regions, target, module)))
    return failure();
  if (Attribute report = regions->getAttr(kReportAttr))
    module->setAttr(kReportAttr, report);
  regions.erase();
  for (auto [declaration, entry] : pairs)
    Caller(declaration, entry).define();
  return success();
}

struct LinkRegions : impl::LinkRegionsBase<LinkRegions> {

  void runOnOperation() override {
    const Target *target = tile::findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    getOperation()->removeAttr(kTargetAttr);
    for (auto nested : tile::collect<ModuleOp>(getOperation()))
      if (nested != getOperation() && nested.getName() == kRegionsModule &&
          failed(linkRegions(nested, *target)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::host
