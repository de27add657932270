// Gives a function the ABI of Runtime.h. Products and reductions each get a
// kernel, and read their operands from memory. A chain of elementwise ops
// shares one kernel, and pack and unpack only change how memory is viewed.

#include "Sizes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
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

bool isElementwise(Operation *op) {
  return isa_and_present<QuantizeOp, DequantizeOp, FindScaleOp>(op);
}

class KernelFormer {
public:
  explicit KernelFormer(func::FuncOp function)
      : function(function), body(function.front()), b(body.getTerminator()) {}

  void run() {
    SmallVector<Value> tensors(body.getArguments());
    call = body.addArgument(b.getType<LLVM::LLVMPointerType>(), b.getLoc());
    b.setInsertionPointToStart(&body);
    for (auto [number, argument] : llvm::enumerate(tensors))
      bindArgument(argument, number);

    Operation *oldReturn = body.getTerminator();
    b.setInsertionPoint(oldReturn);
    computeResults(oldReturn->getOperands(), tensors.size());
    b.make<func::ReturnOp>(b.i32(QGEMM_OK));
    oldReturn->erase();

    for (auto dim : collect<tensor::DimOp>(function))
      replaceOp(dim,
                views[dim.getSource()].getSizes()[dim.getConstantIndex() == 1]);
    eraseDeadOps(function);
    body.eraseArguments(0, tensors.size());
    function.setFunctionType(b.getFunctionType(call.getType(), b.getI32Type()));
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
  }

private:
  ViewOp viewParameter(ArgumentOp parameter, Value tensor, Position sizes) {
    Value stride =
        b.mul(parameter.getStride(), getElementBits(tensor.getType()) / 8);
    return b.make<ViewOp>(getElementTypeOrSelf(tensor), parameter.getData(),
                          stride, sizes, Layout::rowMajor());
  }

  void bindArgument(Value tensor, size_t number) {
    auto argument = b.make<ArgumentOp>(call, number);
    Position found = {argument.getRows(), argument.getColumns()}, sizes = found;
    for (auto [size, known] : llvm::zip(sizes, getShape(tensor)))
      if (ShapedType::isStatic(known))
        size = b.index(known);
    std::string name = describe("argument " + Twine(number), tensor);
    requireSizes(b, name, found, sizes);
    requireSizesInRange(b, name, sizes);
    views[tensor] = viewParameter(argument, tensor, sizes);
  }

  void computeResults(ValueRange results, size_t firstNumber) {
    SmallVector<Position> sizes;
    for (auto [i, result] : llvm::enumerate(results)) {
      sizes.push_back(getSizes(b, result));
      b.make<ResultShapeOp>(call, firstNumber + i, sizes[i][kRow],
                            sizes[i][kColumn]);
    }
    workspace = b.make<WorkspaceOp>(call, b.index(0));

    SmallVector<std::pair<Value, ViewOp>> outputs;
    for (auto [i, result] : llvm::enumerate(results)) {
      auto parameter = b.make<ArgumentOp>(call, firstNumber + i);
      requireSizes(b, "result " + Twine(i),
                   {parameter.getRows(), parameter.getColumns()}, sizes[i]);
      outputs.emplace_back(result, viewParameter(parameter, result, sizes[i]));
    }
    // In program order, a result that a later one needs is read where it is.
    llvm::sort(outputs, [](const auto &lhs, const auto &rhs) {
      Operation *left = lhs.first.getDefiningOp();
      Operation *right = rhs.first.getDefiningOp();
      return right && (!left || left->isBeforeInBlock(right));
    });
    for (auto [result, view] : outputs)
      compute(result, view);
  }

  /// Adds a row-major buffer for `tensor` to the workspace.
  ViewOp allocate(Value tensor) {
    // The sizes come before the workspace, which a query must report.
    Emitter early(workspace);
    unsigned bits = getElementBits(tensor.getType());
    Position sizes = getSizes(early, tensor);
    Value stride =
        getStorageSizes(early, Layout::rowMajor(), sizes, bits)[kColumn];
    if (bits == 8)
      stride = early.roundUp(stride, 16); // For asynchronous copies.
    Value offset =
        early.roundUp(workspace.getBytes(), QGEMM_WORKSPACE_ALIGNMENT);
    workspace.getBytesMutable().set(
        early.add(offset, early.mul(sizes[kRow], stride)));
    return b.make<ViewOp>(
        getElementTypeOrSelf(tensor), b.advance(workspace, offset),
        b.zext(stride, b.getI64Type()), sizes, Layout::rowMajor());
  }

  /// `storage` seen as the matrix that it holds.
  ViewOp reinterpret(ViewOp storage, Value matrix, const Layout &layout) {
    return b.make<ViewOp>(getElementTypeOrSelf(matrix), storage.getData(),
                          storage.getStride(), getSizes(b, matrix), layout);
  }

  ViewOp getRowMajorView(Value tensor) {
    ViewOp view = getView(tensor);
    if (!view.getOrder())
      return view;
    ViewOp copy = allocate(tensor);
    compute(tensor, copy);
    return copy;
  }

  /// Where `tensor` is in memory, after computing it if need be.
  ViewOp getView(Value tensor) {
    if (ViewOp known = views.lookup(tensor))
      return known;
    if (auto cast = tensor.getDefiningOp<tensor::CastOp>())
      return getView(cast.getSource());
    ViewOp view;
    if (auto unpack = tensor.getDefiningOp<UnpackOp>()) {
      view = reinterpret(getRowMajorView(unpack.getStorage()), tensor,
                         unpack.getStorageLayout());
    } else {
      view = allocate(tensor);
      compute(tensor, view);
    }
    return views[tensor] = view;
  }

  /// Makes `tensor` available inside `kernel`. It is computed there if it is
  /// the kernel's own op or `mayFuse` allows, and read from memory otherwise.
  Value bringInto(KernelOp kernel, Value tensor, bool mayFuse,
                  bool isRoot = false) {
    auto inside = [&] { return OpBuilder::atBlockEnd(kernel.getBody()); };
    Operation *op = tensor.getDefiningOp();
    if (TypedAttr uniform = mayFuse ? getUniformValue(tensor) : TypedAttr()) {
      Position sizes = getSizes(b, tensor);
      SmallVector<Value> dynamic;
      for (auto [size, known] : llvm::zip(sizes, getShape(tensor)))
        if (ShapedType::isDynamic(known))
          dynamic.push_back(size);
      OpBuilder in = inside();
      Value scalar = arith::ConstantOp::create(in, op->getLoc(), uniform);
      return tensor::SplatOp::create(in, op->getLoc(), scalar, tensor.getType(),
                                     dynamic);
    }
    if (!isRoot && (!mayFuse || !isElementwise(op) || views.contains(tensor))) {
      ViewOp view = getView(tensor);
      OpBuilder in = inside();
      return AsTensorOp::create(in, tensor.getLoc(), tensor.getType(), view);
    }
    SmallVector<Value> operands;
    for (OpOperand &operand : op->getOpOperands()) {
      auto dot = dyn_cast<ScaledDotOp>(op);
      bool isFullSize =
          dot ? &operand == &dot.getDestMutable()
              : isElementwise(op) && operand.getOperandNumber() == 0;
      operands.push_back(bringInto(kernel, operand.get(), isFullSize));
    }
    Operation *copy = inside().clone(*op);
    copy->setOperands(operands);
    return copy->getResult(0);
  }

  /// Adds the kernels that write `tensor` to `view`.
  void compute(Value tensor, ViewOp view) {
    Operation *op = tensor.getDefiningOp();
    bool isNew = !views.contains(tensor) && !view.getOrder();
    auto pack = dyn_cast_if_present<PackOp>(op);
    if (pack && isNew) {
      compute(pack.getInput(),
              reinterpret(view, pack.getInput(), pack.getStorageLayout()));
    } else {
      auto kernel = b.make<KernelOp>();
      kernel->setLoc(tensor.getLoc());
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(kernel); // What it reads is computed before it.
      Value value =
          bringInto(kernel, tensor, true,
                    isNew && isa_and_present<ScaledDotOp, ReduceRunsOp>(op));
      b.setInsertionPointToEnd(kernel.getBody());
      b.make<MaterializeOp>(value, view);
    }
    views.try_emplace(tensor, view);
  }

  func::FuncOp function;
  Block &body;
  Emitter b;
  Value call;
  WorkspaceOp workspace;
  DenseMap<Value, ViewOp> views;
};

struct FormKernels : impl::FormKernelsBase<FormKernels> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      KernelFormer(function).run();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
