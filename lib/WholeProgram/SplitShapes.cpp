// A query asks for the sizes of the results, and gives no data. This copies the
// program to a function that returns only those sizes, and has upstream's
// patterns follow them back to the sizes of the arguments.

#include "Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_SPLITSHAPES
#include "Passes.h.inc"

namespace {

/// A loop's result has the size that it started with, if each turn keeps that.
LogicalResult resolveLoopSize(tensor::DimOp dim, PatternRewriter &rewriter) {
  auto result = dyn_cast<OpResult>(dim.getSource());
  auto loop = result ? dyn_cast<scf::ForOp>(result.getOwner()) : nullptr;
  std::optional<int64_t> axis = dim.getConstantIndex();
  if (!loop || !axis)
    return failure();
  unsigned number = result.getResultNumber();
  if (!ValueBoundsConstraintSet::compare(
          {loop.getYieldedValues()[number], *axis},
          ValueBoundsConstraintSet::EQ, {loop.getRegionIterArg(number), *axis}))
    return failure();
  rewriter.modifyOpInPlace(
      dim, [&] { dim.getSourceMutable().assign(loop.getInitArgs()[number]); });
  return success();
}

/// Of an `arith` or `math` op on tensors.
LogicalResult resolveElementwiseSize(tensor::DimOp dim,
                                     PatternRewriter &rewriter) {
  Operation *op = dim.getSource().getDefiningOp();
  if (!op || !op->hasTrait<OpTrait::Elementwise>())
    return failure();
  for (Value operand : op->getOperands())
    if (isa<RankedTensorType>(operand.getType())) {
      rewriter.modifyOpInPlace(dim,
                               [&] { dim.getSourceMutable().assign(operand); });
      return success();
    }
  return failure();
}

void resolveSizes(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  memref::populateResolveShapedTypeResultDimsPatterns(patterns);
  tensor::DimOp::getCanonicalizationPatterns(patterns, context);
  tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, context);
  tensor::ExtractOp::getCanonicalizationPatterns(patterns, context);
  patterns.add(resolveElementwiseSize);
  patterns.add(resolveLoopSize);
  (void)applyPatternsGreedily(function, std::move(patterns));
}

/// The op that reads an argument's data, if one does.
Operation *findDataUse(func::FuncOp function) {
  for (Value argument : function.getArguments())
    for (Operation *user : argument.getUsers())
      if (!isa<tensor::DimOp>(user))
        return user;
  return nullptr;
}

LogicalResult splitShapes(func::FuncOp main) {
  // The caller's memory is not the program's to reuse.
  for (unsigned number : llvm::seq(main.getNumArguments()))
    main.setArgAttr(number, "bufferization.writable",
                    BoolAttr::get(main.getContext(), false));

  // The tools have read these, which only a tensor may have.
  for (unsigned number : llvm::seq(main.getNumArguments()))
    main.removeArgAttr(number, QGemmDialect::kDimsAttr);
  main.removeResAttrsAttr();

  Emitter b(main);
  auto shapes = cast<func::FuncOp>(b.clone(*main));
  shapes.setName(kShapesSymbol);
  Operation *end = shapes.front().getTerminator();
  b.setInsertionPoint(end);
  SmallVector<Value> sizes;
  for (Value result : end->getOperands())
    for (int64_t axis : llvm::seq(cast<ShapedType>(result.getType()).getRank()))
      sizes.push_back(b.createOrFold<tensor::DimOp>(result, axis));
  end->setOperands(sizes);
  shapes.setType(
      b.getFunctionType(shapes.getArgumentTypes(), ValueRange(sizes)));

  // The call itself still makes these.
  for (auto check : tile::collect<cf::AssertOp>(shapes))
    check.erase();
  resolveSizes(shapes);
  if (findDataUse(shapes)) {
    IRRewriter rewriter(main.getContext());
    decompose(rewriter, shapes);
    resolveSizes(shapes);
  }
  if (Operation *user = findDataUse(shapes))
    return emitError(user->getLoc())
           << "the sizes of the results must follow from those of the "
              "arguments, but they need what "
           << user->getName() << " reads";
  return success();
}

struct SplitShapes : impl::SplitShapesBase<SplitShapes> {
  void runOnOperation() override {
    auto main = getOperation().lookupSymbol<func::FuncOp>(kMainSymbol);
    if (main && main.getBody().hasOneBlock() &&
        llvm::all_of(main.getResultTypes(), llvm::IsaPred<RankedTensorType>) &&
        failed(splitShapes(main)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::whole
