// Gives a function the ABI of Runtime.h. Each fused region, product and
// reduction gets a kernel. Other elementwise ops join the kernels that use
// them, and pack, unpack and concat only change how memory is viewed.

#include "Destinations.h"
#include "KernelSize.h"
#include "Supported.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/Runtime.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_FORMKERNELS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Whether a kernel may compute an operand itself rather than read it.
bool mayComputeInPlace(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (auto dot = dyn_cast<ScaledDotOp>(op))
    return &operand == &dot.getDestMutable();
  if (isa<QuantizeOp, DequantizeOp, FindScaleOp>(op))
    return operand.getOperandNumber() == 0;
  if (gathers(op))
    return operand.getOperandNumber() != 0;
  return !isa<ReduceBlocksOp>(op);
}

/// Checks that `block` holds only what qtile-expand-graph leaves.
LogicalResult checkExpanded(Block &block) {
  for (Operation &op : block.without_terminator()) {
    bool isFused = isa<FusedOp>(block.getParentOp());
    bool needsGroup = isa<FindScaleOp, HadamardOp>(op) || needsWholeRows(&op);
    if (isa<MatmulOp>(op) || (needsGroup && !isFused && !isMap(&op)))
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
      groups.getBoundsMutable().set(getView(groups.getBounds()).getData());
      groups->moveBefore(b.getBlock(), b.getInsertionPoint());
      // Later bounds may be computed from these groups' results.
      for (auto leave : collect<GroupExitOp>(function))
        if (leave.getGroups() == groups && failed(destinations.addLeave(leave)))
          return failure();
    }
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
    if (auto route = tensor.getDefiningOp<RouteOp>()) {
      computeRoute(route);
      return views[tensor];
    }
    ViewOp view;
    if (auto unpack = tensor.getDefiningOp<UnpackOp>()) {
      view = memory.reinterpret(getRowMajorView(unpack.getStorage()), tensor,
                                unpack.getStorageLayout());
    } else if (auto reshape = tensor.getDefiningOp<ReshapeOp>()) {
      view = memory.reshape(getView(reshape.getInput()), reshape);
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
            return &operand == getIndices(op)
                       ? bringIndices(kernel, operand.get())
                       : bringInto(kernel, operand.get(),
                                   mayComputeInPlace(operand));
          });
      Operation *copy = inside.clone(*op);
      copy->setOperands(operands);
      kernel.values.map(op->getResults(), copy->getResults());
      result = kernel.values.lookup(value);
    } else if (mayCompute && isGatheredForGroups(value)) {
      result = bringInto(kernel, op->getOperand(1), true);
    } else {
      result = inside.make<AsTensorOp>(value.getType(), getView(value));
    }
    if (mayCompute)
      kernel.values.map(value, result);
    return result;
  }

  /// Whether it is a grouped region's operand, and a gather that is not stored.
  bool isGatheredForGroups(Value tensor) {
    auto enter = tensor.getDefiningOp<GroupEnterOp>();
    return enter && enter.getType() == enter.getInput().getType() &&
           enter.getInput().getDefiningOp<GatherOp>() &&
           !views.contains(enter.getInput());
  }

  /// Indices are read from memory, where a slice of them is as good.
  Value bringIndices(Kernel &kernel, Value indices) {
    auto slice = indices.getDefiningOp<tensor::ExtractSliceOp>();
    Value stored = slice ? slice.getSource() : indices;
    Emitter inside(indices.getLoc(),
                   OpBuilder::atBlockEnd(kernel.op.getBody()));
    Value whole = inside.make<AsTensorOp>(stored.getType(), getView(stored));
    if (!slice)
      return whole;
    Operation *copy = inside.clone(*slice);
    copy->setOperand(0, whole);
    return copy->getResult(0);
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

  /// Where each operand of `concat` lies in its row-major `view`.
  SmallVector<std::pair<Value, ViewOp>> placeSideBySide(tensor::ConcatOp concat,
                                                        ViewOp view) {
    SmallVector<std::pair<Value, ViewOp>> parts;
    int64_t first = 0;
    for (Value input : concat.getInputs()) {
      int64_t count = getShape(input)[kColumn];
      parts.emplace_back(input, memory.viewColumns(view, first, count));
      first += count;
    }
    return parts;
  }

  /// Neighbours of one width share a kernel, such as the halves of a rotation.
  void computeConcat(tensor::ConcatOp concat, ViewOp view) {
    SmallVector<std::pair<Value, ViewOp>> parts = placeSideBySide(concat, view);
    for (ArrayRef rest = parts; !rest.empty();) {
      bool isPair = rest.size() > 1 && getShape(rest[0].first)[kColumn] ==
                                           getShape(rest[1].first)[kColumn];
      addKernel(nullptr, {}, rest.take_front(1 + isPair));
      rest = rest.drop_front(1 + isPair);
    }
  }

  void computeRoute(RouteOp route) {
    SmallVector<std::pair<Value, ViewOp>> outputs;
    for (Value result : route.getResults())
      outputs.emplace_back(result, views[result] = destinations.get(result));
    addKernel(route, route.getOperation(), outputs);
  }

  void computeFused(FusedOp fused) {
    SmallVector<std::pair<Value, ViewOp>> outputs;
    for (Value result : fused.getResults()) {
      ViewOp view = destinations.get(result);
      views[result] = view;
      Value value = getYielded(fused, result);
      if (auto concat = value.getDefiningOp<tensor::ConcatOp>()) {
        llvm::append_range(outputs, placeSideBySide(concat, view));
        continue;
      }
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
    if (isa_and_present<FusedOp, RouteOp, GroupExitOp, BatchExtractOp>(op) &&
        getView(tensor).getData() == view.getData())
      return;
    bool isNew = !views.contains(tensor) && !view.getOrder();
    auto pack = dyn_cast_if_present<PackOp>(op);
    if (pack && isNew)
      compute(pack.getInput(), memory.reinterpret(view, pack.getInput(),
                                                  pack.getStorageLayout()));
    else if (isNew && isa_and_present<tensor::ConcatOp>(op))
      computeConcat(cast<tensor::ConcatOp>(op), view);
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
