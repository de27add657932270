// Moves the ops that prepare weights, where those are globals or marked
// arguments, to a function that keeps its results in globals of its own:
//
//   func.func @f_initialize(%w) { store pack(%w) in @f_weights; set the flag }
//   func.func @f(%x, %w {qgemm.constant}) {
//     unless the flag is set: call @f_initialize(%w)
//     ... @f_weights ...

#include "Invariants.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_HOISTWEIGHTS
#include "qgemm/Embedding/Passes.h.inc"

namespace {

/// Whether it is in memory already, so that keeping it would only copy it.
bool isStored(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, bufferization::ToTensorOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return !op || op->getNumOperands() == 0;
}

class Hoister {
public:
  Hoister(func::FuncOp function, SymbolTable &symbols)
      : function(function), symbols(symbols),
        b(function.getLoc(), function.getContext()) {}

  void run() {
    Invariants invariants(function);
    SmallVector<Value> weights = invariants.findWeights();
    llvm::erase_if(weights, isStored);
    if (weights.empty())
      return;
    auto marked = llvm::to_vector_of<Value>(
        llvm::make_filter_range(function.getArguments(), isMarkedConstant));
    b.clearInsertionPoint();
    auto initializer =
        b.make<func::FuncOp>((function.getName() + "_initialize").str(),
                             b.getFunctionType(ValueRange(marked), {}));
    initializer.setVisibility(function.getVisibility());
    symbols.insert(initializer, function->getIterator());
    memref::GlobalOp flag =
        makeGlobal("_initialized", RankedTensorType::get({}, b.getI32Type()),
                   /*isZero=*/true);

    b.setInsertionPointToStart(initializer.addEntryBlock());
    IRMapping copies;
    copies.map(marked, initializer.getArguments());
    for (Operation *op : invariants.getSlice(weights))
      b.clone(*op, copies);
    SmallVector<Operation *> replaced;
    for (Value value : weights) {
      keep(value, copies.lookup(value));
      replaced.push_back(value.getDefiningOp());
    }
    setBits(flag, 1);
    b.make<func::ReturnOp>();

    b.setInsertionPointToStart(&function.front());
    b.when(b.eq(setBits(flag, 0), 0),
           [&] { b.make<func::CallOp>(initializer, marked); });
    IRRewriter rewriter(function.getContext());
    eraseIfUnused(rewriter, replaced);
  }

private:
  memref::GlobalOp makeGlobal(const Twine &suffix, RankedTensorType type,
                              bool isZero) {
    OpBuilder::InsertionGuard guard(b);
    b.clearInsertionPoint();
    auto global = b.make<memref::GlobalOp>(
        (function.getName() + suffix).str(), b.getStringAttr("private"),
        MemRefType::get(type.getShape(), type.getElementType()),
        isZero ? Attribute(b.getZeroAttr(type)) : b.getUnitAttr(),
        /*constant=*/false, b.getI64IntegerAttr(64));
    symbols.insert(global, function->getIterator());
    return global;
  }

  Value getAddress(memref::GlobalOp global) {
    return b.make<memref::GetGlobalOp>(global.getType(), global.getName());
  }

  /// Gives the flag's old value. Threads that race both store the same bytes,
  /// and one that sees the flag set sees those too.
  Value setBits(memref::GlobalOp flag, int bits) {
    return b.make<memref::AtomicRMWOp>(arith::AtomicRMWKind::ori, b.i32(bits),
                                       getAddress(flag), ValueRange());
  }

  /// Stores `copy` in a new global, which the users of `value` then read.
  void keep(Value value, Value copy) {
    auto type = cast<RankedTensorType>(value.getType());
    memref::GlobalOp global =
        makeGlobal("_weights_" + Twine(count++), type, /*isZero=*/false);
    b.make<bufferization::MaterializeInDestinationOp>(copy, getAddress(global))
        .setWritable(true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfterValue(value);
    value.replaceAllUsesWith(b.make<bufferization::ToTensorOp>(
        type, getAddress(global), /*restrict=*/true));
  }

  func::FuncOp function;
  SymbolTable &symbols;
  Emitter b;
  unsigned count = 0;
};

struct HoistWeights : impl::HoistWeightsBase<HoistWeights> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (FunctionOpInterface each : findHostFunctions(getOperation()))
      if (auto function = dyn_cast<func::FuncOp>(*each);
          function && isa<ModuleOp>(function->getParentOp()))
        Hoister(function, symbols.getSymbolTable(function->getParentOp()))
            .run();
  }
};

} // namespace
} // namespace mlir::qgemm::host
