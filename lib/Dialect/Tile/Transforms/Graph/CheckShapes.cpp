// Refuses ops that the compiler does not know, and turns the rules on dynamic
// sizes into checks. Afterwards only arguments are asked for their sizes.

#include "Sizes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_CHECKSHAPES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

bool isMatrix(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 2 && !tensor.getEncoding() &&
         (isDataType(tensor.getElementType()) ||
          isScaleType(tensor.getElementType()));
}

bool isDivision(Operation *op) {
  return isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::DivSIOp,
             arith::DivUIOp>(op);
}

LogicalResult checkSignature(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a function must have a body of one block");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isMatrix(type) || getElementBits(type) < 8)
      return function.emitError()
             << "an argument or result is " << type
             << ", but must be a tensor of rank 2, of i8 or of a float type "
                "from 8 to 32 bits";
  return success();
}

LogicalResult checkSupport(Operation *op) {
  auto refuse = [&] { return emitError(op->getLoc()) << op->getName(); };
  for (Type type : op->getResultTypes())
    if (isa<ShapedType>(type) && !isMatrix(type))
      return refuse() << " makes " << type
                      << ", but only tensors of rank 2 with a data or scale "
                         "type can be compiled";
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) || isDivision(op)) {
    if (op->getResult(0).getType().isIndex())
      return success();
    return refuse() << " can only be compiled on the type index";
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (isa<IntegerAttr, FloatAttr, SplatElementsAttr>(constant.getValue()))
      return success();
    return refuse() << " must be a splat; pass other data as an argument";
  }
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    if (dim.getConstantIndex() == 0 || dim.getConstantIndex() == 1)
      return success();
    return refuse() << " needs the constant 0 or 1 for its axis";
  }
  if (auto fill = dyn_cast<linalg::FillOp>(op))
    if (fill.value().getType() != getElementTypeOrSelf(fill.output()))
      return refuse() << " must fill with the tensor's own element type";
  if (isa_and_present<QGemmDialect>(op->getDialect()) ||
      isa<func::ReturnOp, linalg::FillOp, tensor::CastOp, tensor::EmptyOp,
          tensor::SplatOp>(op))
    return success();
  return refuse() << " is not an op that qgemm can compile";
}

void checkGrids(Emitter &b, const Twine &name, const Operand &operand) {
  Position sizes = getSizes(b, operand.data);
  auto check = [&](StringRef kind, const Grid &grid) {
    requireSizes(b, describe(kind + name, grid.values),
                 getSizes(b, grid.values),
                 countBlocks(b, sizes, grid.block, operand.origin));
  };
  if (operand.zeros)
    check("the zero-point grid of ", *operand.zeros);
  for (const Grid &scale : operand.scales)
    check("the scale grid of ", scale);
}

void checkMatmul(Emitter &b, MatmulOp op) {
  Value depth = getSizes(b, op.getLhs())[kColumn];
  require(b, "the column count K of " + describe("rhs", op.getRhs()),
          getSizes(b, op.getRhs())[kColumn], depth, depth);
  checkGrids(b, "lhs", op.getLhsOperand());
  checkGrids(b, "rhs", op.getRhsOperand());
  requireSizes(b, describe("the destination", op.getDest()),
               getSizes(b, op.getDest()), inferSizes(b, op));
}

void checkSizes(Emitter &b, Operation *op) {
  std::string name = op->getName().getStringRef().str();
  if (isDivision(op)) {
    require(b, "the divisor of " + name, op->getOperand(1), b.index(1),
            b.index(INT64_MAX));
    return;
  }
  if (op->getNumResults() != 1 || !isMatrix(op->getResult(0).getType()))
    return;
  Position sizes = inferSizes(b, op);
  if (isa<UnpackOp, tensor::SplatOp, tensor::EmptyOp>(op))
    requireSizesInRange(b, "the result of " + name, sizes);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MatmulOp matmul) { checkMatmul(b, matmul); })
      .Case<QuantizeOp, DequantizeOp>(
          [&](auto convert) { checkGrids(b, name, convert.getQuantized()); })
      .Case([&](FindScaleOp find) {
        if (Value global = find.getGlobal())
          requireSizes(b, describe("the global scale", global),
                       getSizes(b, global), {b.index(1), b.index(1)});
      })
      .Case([&](UnpackOp unpack) {
        requireSizes(b, describe("the storage", unpack.getStorage()),
                     getSizes(b, unpack.getStorage()),
                     getPackedSizes(b, unpack.getStorageLayout(), unpack));
      });
  if (llvm::any_of(getShape(op->getResult(0)), ShapedType::isStatic))
    requireSizes(b, "the result of " + name, sizes,
                 getSizes(b, op->getResult(0)));
}

LogicalResult checkFunction(func::FuncOp function) {
  if (failed(checkSignature(function)))
    return failure();
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (failed(checkSupport(&op)))
      return failure();
    Emitter b(&op);
    if (auto dim = dyn_cast<tensor::DimOp>(op))
      replaceOp(dim, getSizes(b, dim.getSource())[dim.getConstantIndex() == 1]);
    else
      checkSizes(b, &op);
  }
  eraseDeadOps(function);
  return success();
}

struct CheckShapes : impl::CheckShapesBase<CheckShapes> {
  void runOnOperation() override {
    if (failed(rewriteEach<func::FuncOp>(getOperation(), checkFunction)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
