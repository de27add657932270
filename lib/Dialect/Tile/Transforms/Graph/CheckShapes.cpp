// Refuses ops that the compiler does not know, and turns the rules on dynamic
// sizes into checks. Afterwards only arguments are asked for their sizes.

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_CHECKSHAPES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

bool isMatrix(Type type, int64_t highestRank = 2) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() <= highestRank && !tensor.getEncoding() &&
         (isDataType(tensor.getElementType()) ||
          isScaleType(tensor.getElementType()) ||
          tensor.getElementType().isInteger(1));
}

/// Whether it could hold the offsets or the counts of groups.
bool isBounds(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 1 &&
         tensor.getElementType().isSignlessInteger(32);
}

bool isDivision(Operation *op) {
  return isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::DivSIOp,
             arith::DivUIOp>(op);
}

LogicalResult checkSignature(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a function must have a body of one block");
  auto types = llvm::filter_to_vector(function.getArgumentTypes(),
                                      std::not_fn(isBounds));
  llvm::append_range(types, function.getResultTypes());
  for (Type type : types)
    if (!isMatrix(type, 3) || getElementBits(type) < 8)
      return function.emitError() << "an argument or result is " << type
                                  << ", but must be a tensor of rank 0 to 3, "
                                     "of i8 or of a float type from 8 to 32 "
                                     "bits, or else the bounds of groups";
  return success();
}

LogicalResult checkSupport(Operation *op) {
  auto refuse = [&] { return emitError(op->getLoc()) << op->getName(); };
  for (Type type : op->getResultTypes())
    if (isa<ShapedType>(type) && !isMatrix(type, isa<GroupExitOp>(op) ? 3 : 2))
      return refuse()
             << " makes " << type
             << ", but only tensors of rank 0 to 2 with a data or scale "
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
    if (getAxis(dim))
      return success();
    return refuse() << " needs a constant axis that the tensor has";
  }
  if (auto fill = dyn_cast<linalg::FillOp>(op))
    if (fill.value().getType() != getElementTypeOrSelf(fill.output()))
      return refuse() << " must fill with the tensor's own element type";
  if (isa<GroupedOp, BatchOp>(op))
    return refuse() << " must be inlined first";
  if (isa_and_present<QGemmDialect>(op->getDialect()) || isMarker(op) ||
      isa<GroupsOp, RequireOp>(op) ||
      isa<func::ReturnOp, linalg::FillOp, tensor::CastOp, tensor::EmptyOp,
          tensor::SplatOp>(op))
    return success();
  if (std::optional<std::string> reason = whyNotEpilogue(op))
    return refuse() << *reason;
  return success();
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
  requireSizes(
      b, describe("the destination", op.getDest()), getSizes(b, op.getDest()),
      {getSizes(b, op.getLhs())[kRow], getSizes(b, op.getRhs())[kRow]});
}

void checkElementwise(Emitter &b, const Twine &name, Operation *op,
                      Position sizes) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<TensorType>(operand.get().getType()))
      continue;
    Position found = getSizes(b, operand.get()), wanted = found;
    std::string what =
        describe("operand " + Twine(operand.getOperandNumber()) + " of " + name,
                 operand.get());
    for (auto [axis, follows] : llvm::enumerate(getFollowedAxes(operand))) {
      if (follows)
        wanted[axis] = sizes[*follows];
      else
        require(b, "a size of " + what, found[axis], b.index(1),
                b.index(kMaxSize));
    }
    requireSizes(b, what, found, wanted);
  }
}

void checkSlice(Emitter &b, tensor::ExtractSliceOp slice, Position sizes) {
  Position whole = getSizes(b, slice.getSource());
  require(b,
          "the row count of tensor.extract_slice, which must keep every row,",
          sizes[kRow], whole[kRow], whole[kRow]);
  int64_t count = getShape(slice)[kColumn];
  if (std::optional<IndexMap> map = getColumnSlice(slice); map && count > 0)
    require(b,
            "the column count of " +
                describe("a sliced tensor", slice.getSource()),
            whole[kColumn], b.index(map->origin + (count - 1) * map->step + 1),
            b.index(kMaxSize));
}

/// An operand may be dynamic where the region's argument is not.
void checkChoice(Emitter &b, BatchSelectOp choice) {
  for (Value input : choice.getInputs()) {
    Position found = getSizes(b, input), wanted = found;
    for (auto [size, known] : llvm::zip(wanted, getShape(choice)))
      if (ShapedType::isStatic(known))
        size = b.index(known);
    requireSizes(b, describe("an operand of qgemm.batch", input), found,
                 wanted);
  }
}

void checkSizes(Emitter &b, Operation *op) {
  std::string name = op->getName().getStringRef().str();
  if (auto choice = dyn_cast<BatchSelectOp>(op))
    return checkChoice(b, choice);
  if (isa<BatchExtractOp>(op))
    name = BatchOp::getOperationName();
  if (isDivision(op)) {
    require(b, "the divisor of " + name, op->getOperand(1), b.index(1),
            b.index(INT64_MAX));
    return;
  }
  std::optional<Position> inferred;
  if (op->getNumResults() == 1 && isMatrix(op->getResult(0).getType()))
    inferred = inferSizes(b, op);
  if (!inferred)
    return;
  Position sizes = *inferred;
  if (isArithmetic(op) || isa<linalg::LinalgOp>(op))
    checkElementwise(b, name, op, sizes);
  if (isa<UnpackOp, tensor::SplatOp, tensor::EmptyOp>(op))
    requireSizesInRange(b, "the result of " + name, sizes);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MatmulOp matmul) { checkMatmul(b, matmul); })
      .Case<QuantizeOp, DequantizeOp>(
          [&](auto convert) { checkGrids(b, name, convert.getQuantized()); })
      .Case([&](tensor::ExtractSliceOp slice) { checkSlice(b, slice, sizes); })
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
  llvm::for_each(collect<FusedOp>(function), inlineRegion);
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (failed(checkSupport(&op)))
      return failure();
    Emitter b(&op);
    checkSizes(b, &op);
  }
  resolveSizes(function);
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
