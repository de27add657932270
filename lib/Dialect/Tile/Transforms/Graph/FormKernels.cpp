// Gives a function the ABI of Runtime.h. Each fused region, product and
// reduction gets a kernel. Other elementwise ops join the kernels that use
// them, and pack and unpack only change how memory is viewed.

#include "Destinations.h"
#include "KernelSize.h"
#include "Supported.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/Runtime.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_FORMKERNELS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// The one value of a tensor that is the same everywhere, or null.
TypedAttr getUniformValue(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (isa_and_present<tensor::EmptyOp>(op))
    return Builder(op).getZeroAttr(getElementTypeOrSelf(tensor));
  if (auto cast = dyn_cast_if_present<tensor::CastOp>(op))
    return getUniformValue(cast.getSource());
  Value source = isa_and_present<tensor::SplatOp, linalg::FillOp>(op)
                     ? op->getOperand(0)
                     : tensor;
  TypedAttr value;
  if (!matchPattern(source, m_Constant(&value)))
    return {};
  auto splat = dyn_cast<SplatElementsAttr>(value);
  return splat ? splat.getSplatValue<TypedAttr>() : value;
}

/// Whether a kernel may compute an operand itself rather than read it.
bool mayComputeInPlace(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (auto dot = dyn_cast<ScaledDotOp>(op))
    return &operand == &dot.getDestMutable();
  if (isa<QuantizeOp, DequantizeOp, FindScaleOp>(op))
    return operand.getOperandNumber() == 0;
  return !isa<ReduceBlocksOp>(op);
}

/// Checks that `block` holds only what qtile-expand-graph leaves.
LogicalResult checkExpanded(Block &block) {
  for (Operation &op : block.without_terminator()) {
    bool isFused = isa<FusedOp>(block.getParentOp());
    if (isa<MatmulOp>(op) || (isa<FindScaleOp>(op) && !isFused && !isMap(&op)))
      return op.emitOpError("is not expanded; run qtile-expand-graph first");
    if (isa<ScaledDotOp, ReduceBlocksOp>(op) &&
        isa<TensorType>(op.getResult(0).getType()))
      continue;
    auto fused = dyn_cast<FusedOp>(op);
    if (failed(fused ? checkExpanded(*fused.getBody()) : checkSupport(&op)))
      return failure();
  }
  return success();
}

class KernelFormer {
public:
  explicit KernelFormer(func::FuncOp function)
      : function(function), body(function.front()), b(body.getTerminator()),
        call(body.addArgument(b.getType<LLVM::LLVMPointerType>(), b.getLoc())),
        memory(b, call), destinations(memory) {}

  LogicalResult run() {
    SmallVector<Value> tensors(body.getArguments().drop_back());
    b.setInsertionPointToStart(&body);
    for (auto [number, argument] : llvm::enumerate(tensors))
      views[argument] = memory.bindArgument(argument, number);

    Operation *oldReturn = body.getTerminator();
    b.setInsertionPoint(oldReturn);
    if (failed(computeResults(oldReturn->getOperands(), tensors.size())))
      return failure();
    b.make<func::ReturnOp>(b.i32(QGEMM_OK));
    oldReturn->erase();

    for (auto dim : collect<tensor::DimOp>(function)) {
      ViewOp view = views[dim.getSource()];
      if (!view)
        return dim.emitOpError("is not resolved; run qtile-check-shapes first");
      if (std::optional<unsigned> axis = getAxis(dim))
        replaceOp(dim, *axis == kStack ? getStack(view).getCount()
                                       : view.getSizes()[*axis]);
    }
    eraseDeadOps(function);
    body.eraseArguments(0, tensors.size());
    function.setFunctionType(b.getFunctionType(call.getType(), b.getI32Type()));
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    return success();
  }

private:
  LogicalResult computeResults(ValueRange results, size_t firstNumber) {
    SmallVector<std::pair<Value, ViewOp>> outputs;
    for (auto [result, view] :
         llvm::zip(results, memory.bindResults(results, firstNumber))) {
      outputs.emplace_back(result, view);
      if (failed(destinations.addResult(result, view, b.getLoc())))
        return failure();
    }
    // A query reads no data, so the bounds are read only after it has ended.
    for (auto groups : collect<GroupsOp>(function)) {
      groups.getBoundsMutable().set(views[groups.getBounds()].getData());
      groups->moveBefore(b.getBlock(), b.getInsertionPoint());
    }
    if (failed(rewriteEach<GroupExitOp>(function, [&](GroupExitOp leave) {
          return destinations.addLeave(leave);
        })))
      return failure();
    // In program order, a result that a later one needs is read where it is.
    llvm::sort(outputs, [](const auto &lhs, const auto &rhs) {
      Operation *left = lhs.first.getDefiningOp();
      Operation *right = rhs.first.getDefiningOp();
      return right && (!left || left->isBeforeInBlock(right));
    });
    for (auto [result, view] : outputs)
      compute(result, view);
    return success();
  }

  ViewOp getChoiceView(BatchSelectOp choice) {
    auto each = llvm::map_to_vector(
        choice.getInputs(), [&](Value input) { return getView(input); });
    if (!llvm::all_equal(llvm::map_range(
            each, [](ViewOp view) { return view.getOrderAttr(); })))
      for (auto [view, input] : llvm::zip(each, choice.getInputs()))
        view = getRowMajorView(input);
    return memory.viewChoice(each, choice);
  }

  ViewOp getRowMajorView(Value tensor) {
    ViewOp view = getView(tensor);
    if (!view.getOrder())
      return view;
    ViewOp copy = destinations.allocate(tensor);
    compute(tensor, copy);
    return copy;
  }

  /// Where `tensor` is in memory, after computing it if need be.
  ViewOp getView(Value tensor) {
    if (ViewOp known = views.lookup(tensor))
      return known;
    if (auto cast = tensor.getDefiningOp<tensor::CastOp>())
      return getView(cast.getSource());
    if (auto fused = tensor.getDefiningOp<FusedOp>()) {
      computeFused(fused);
      return views[tensor];
    }
    ViewOp view;
    if (auto unpack = tensor.getDefiningOp<UnpackOp>()) {
      view = memory.reinterpret(getRowMajorView(unpack.getStorage()), tensor,
                                unpack.getStorageLayout());
    } else if (auto enter = tensor.getDefiningOp<GroupEnterOp>()) {
      view = enter.getType().getRank() == 2
                 ? getView(enter.getInput())
                 : memory.viewEntries(getRowMajorView(enter.getInput()), enter);
    } else if (auto choice = tensor.getDefiningOp<BatchSelectOp>()) {
      view = getChoiceView(choice);
    } else if (auto one = tensor.getDefiningOp<BatchExtractOp>()) {
      view = memory.viewPick(getView(one.getInput()), one);
    } else if (auto leave = tensor.getDefiningOp<GroupExitOp>()) {
      view = destinations.get(leave);
      bool wasComputed = views.contains(leave.getInput());
      if (views.lookup(leave.getInput()) != view)
        compute(leave.getInput(), view);
      // What does not depend on the groups may have users outside the region.
      if (!wasComputed && !findGroups(leave.getInput()))
        views.erase(leave.getInput());
    } else {
      view = destinations.get(tensor);
      compute(tensor, view);
    }
    return views[tensor] = view;
  }

  /// A kernel in the making. What it reads is computed before it.
  struct Kernel {
    KernelOp op;
    /// What the kernel has computed or read so far.
    IRMapping values;
    /// The ops that are the reason for it, and are always computed in it.
    SmallPtrSet<Operation *, 8> own;
  };

  /// Makes `value` available inside `kernel`.
  Value bringInto(Kernel &kernel, Value value, bool mayCompute) {
    if (!isa<TensorType>(value.getType()))
      return value;
    Operation *op = value.getDefiningOp();
    bool isOwn = kernel.own.contains(op);
    mayCompute |= isOwn;
    if (Value known = kernel.values.lookupOrNull(value); known && mayCompute)
      return known;

    Emitter inside(value.getLoc(), OpBuilder::atBlockEnd(kernel.op.getBody()));
    Value result;
    if (TypedAttr uniform = mayCompute ? getUniformValue(value) : TypedAttr()) {
      result = inside.make<tensor::SplatOp>(
          inside.make<arith::ConstantOp>(uniform), value.getType(),
          getDynamicSizes(b, value));
    } else if (isOwn ||
               (mayCompute && op && isMap(op) && !views.contains(value))) {
      auto operands =
          llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &operand) {
            return bringInto(kernel, operand.get(), mayComputeInPlace(operand));
          });
      Operation *copy = inside.clone(*op);
      copy->setOperands(operands);
      result = copy->getResult(0);
    } else {
      result = inside.make<AsTensorOp>(value.getType(), getView(value));
    }
    if (mayCompute)
      kernel.values.map(value, result);
    return result;
  }

  /// Adds a kernel that writes each tensor to its view. `source` is the op that
  /// it stands for.
  void addKernel(Operation *source, ArrayRef<Operation *> own,
                 ArrayRef<std::pair<Value, ViewOp>> outputs) {
    Kernel kernel{b.make<KernelOp>()};
    kernel.op->setLoc(outputs.front().first.getLoc());
    kernel.own.insert_range(own);
    if (Attribute reason =
            source ? source->getAttr(QGemmDialect::kNotFusedAttr) : Attribute())
      kernel.op.addToReport("not_fused", reason);
    if (isa_and_present<FusedOp>(source)) {
      auto names = llvm::map_to_vector(own, [](Operation *op) {
        return isa<ScaledDotOp>(op) ? "matmul" : op->getName().stripDialect();
      });
      kernel.op.addToReport("fused", llvm::join(names, ", "));
    }
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(kernel.op);
    auto values = llvm::map_to_vector(outputs, [&](const auto &output) {
      return bringInto(kernel, output.first, true);
    });
    b.setInsertionPointToEnd(kernel.op.getBody());
    for (auto [value, output] : llvm::zip(values, outputs))
      b.make<MaterializeOp>(value, ViewOp(output.second));
    for (auto [tensor, view] : outputs)
      destinations.assignGroups(b, kernel.op, tensor, view);
  }

  void computeFused(FusedOp fused) {
    SmallVector<std::pair<Value, ViewOp>> outputs;
    for (Value result : fused.getResults()) {
      ViewOp view = destinations.get(result);
      views[result] = view;
      Value value = getYielded(fused, result);
      if (auto pack = value.getDefiningOp<PackOp>()) {
        value = pack.getInput();
        view = memory.reinterpret(view, value, pack.getStorageLayout());
      }
      outputs.emplace_back(value, view);
    }
    addKernel(fused,
              llvm::to_vector(llvm::make_pointer_range(
                  fused.getBody()->without_terminator())),
              outputs);
  }

  /// Adds the kernels that write `tensor` to `view`.
  void compute(Value tensor, ViewOp view) {
    Operation *op = tensor.getDefiningOp();
    if (isa_and_present<FusedOp, GroupExitOp, BatchExtractOp>(op) &&
        getView(tensor).getData() == view.getData())
      return;
    bool isNew = !views.contains(tensor) && !view.getOrder();
    auto pack = dyn_cast_if_present<PackOp>(op);
    if (pack && isNew)
      compute(pack.getInput(), memory.reinterpret(view, pack.getInput(),
                                                  pack.getStorageLayout()));
    else if (isNew && isa_and_present<ScaledDotOp, ReduceBlocksOp>(op))
      addKernel(op, op, {{tensor, view}});
    else
      addKernel(nullptr, {}, {{tensor, view}});
    views.try_emplace(tensor, view);
  }

  func::FuncOp function;
  Block &body;
  Emitter b;
  Value call;
  Memory memory;
  Destinations destinations;
  /// Where the tensors are that have been computed.
  DenseMap<Value, ViewOp> views;
};

struct FormKernels : impl::FormKernelsBase<FormKernels> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(checkSignature(function)) ||
          failed(checkExpanded(function.front())) ||
          failed(KernelFormer(function).run()) ||
          failed(rewriteEach<KernelOp>(function, checkKernelSize)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
