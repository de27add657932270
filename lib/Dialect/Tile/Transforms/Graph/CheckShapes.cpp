// Refuses ops that the compiler does not know, and turns the rules on dynamic
// sizes into `qtile.require`. Afterwards only arguments are asked for their
// sizes.

#include "Supported.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_CHECKSHAPES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void checkGrids(Emitter &b, const Twine &name, const Operand &operand) {
  Position sizes = getSizes(b, operand.data);
  operand.forEachGrid([&](StringRef keyword, const Grid &grid) {
    requireSizes(b,
                 describe(describeGrid(keyword) + " of " + name, grid.values),
                 getSizes(b, grid.values),
                 countBlocks(b, sizes, grid.block, operand.origin));
  });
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

void checkRoute(Emitter &b, RouteOp route) {
  Position ids = getSizes(b, route.getIds());
  require(b, "the number of entries in " + describe("the ids", route.getIds()),
          b.mul(ids[kRow], ids[kColumn]), b.index(0), b.index(kMaxSize));
  for (OpResult result : route->getResults())
    if (std::optional<Position> sizes = inferSizes(b, result))
      requireSizes(b, "a result of qgemm.route", *sizes, getSizes(b, result));
}

void checkSizes(Emitter &b, Operation *op) {
  std::string name = op->getName().getStringRef().str();
  if (auto choice = dyn_cast<BatchSelectOp>(op);
      choice && isMatrix(choice.getType()))
    return checkChoice(b, choice);
  if (auto route = dyn_cast<RouteOp>(op))
    return checkRoute(b, route);
  if (isa<BatchExtractOp>(op))
    name = BatchOp::getOperationName();
  if (isDivision(op)) {
    require(b, "the divisor of " + name, op->getOperand(1), b.index(1),
            b.index(INT64_MAX));
    return;
  }
  std::optional<Position> inferred;
  if (op->getNumResults() == 1 && isMatrix(op->getResult(0).getType()))
    inferred = inferSizes(b, op->getResult(0));
  if (!inferred)
    return;
  Position sizes = *inferred;
  if (reduces(op) || isa<TopKOp>(op))
    checkElementwise(b, name, op, getSizes(b, op->getOperand(0)));
  else if (isArithmetic(op) || isa<linalg::LinalgOp>(op))
    checkElementwise(b, name, op, sizes);
  if (isa<UnpackOp, tensor::SplatOp, tensor::EmptyOp>(op))
    requireSizesInRange(b, "the result of " + name, sizes);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](MatmulOp matmul) { checkMatmul(b, matmul); })
      .Case<QuantizeOp, DequantizeOp>(
          [&](auto convert) { checkGrids(b, name, convert.getQuantized()); })
      .Case([&](tensor::ExtractSliceOp slice) { checkSlice(b, slice, sizes); })
      .Case([&](tensor::ConcatOp concat) {
        for (Value input : concat.getInputs())
          require(
              b, "the row count of " + describe("an operand of " + name, input),
              getSizes(b, input)[kRow], sizes[kRow], sizes[kRow]);
      })
      .Case([&](HadamardOp transform) {
        require(b,
                "the remainder of the column count of " + name +
                    " over its length",
                b.rem(sizes[kColumn], transform.getLength()), b.index(0),
                b.index(0));
      })
      .Case([&](GatherSumOp sum) {
        requireSizes(b, describe("the weights", sum.getWeights()),
                     getSizes(b, sum.getWeights()),
                     getSizes(b, sum.getIndices()));
      })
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
