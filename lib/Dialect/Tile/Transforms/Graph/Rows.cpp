#include "qgemm/Dialect/Tile/Transforms/Rows.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

bool tile::reduces(Operation *op) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  return loops && loops.getNumParallelLoops() != loops.getNumLoops();
}

/// The one op of the body, if that combines the body's two arguments.
static Operation *getCombiner(linalg::GenericOp op) {
  Block *body = op.getBody();
  Operation *first = &body->front();
  bool combines = isa<arith::AddFOp, arith::MaximumFOp>(first) &&
                  first->getNextNode() == body->getTerminator() &&
                  body->getTerminator()->getOperand(0) == first->getResult(0) &&
                  llvm::all_of(body->getArguments(), [&](Value argument) {
                    return llvm::is_contained(first->getOperands(), argument);
                  });
  return combines ? first : nullptr;
}

std::optional<std::string> tile::whyNotRowReduction(Operation *op) {
  MLIRContext *context = op->getContext();
  AffineMap all = AffineMap::getMultiDimIdentityMap(2, context),
            row = AffineMap::get(
                2, 0, {all.getResult(kRow), getAffineConstantExpr(0, context)},
                context);
  auto loops = dyn_cast<linalg::GenericOp>(op);
  if (!loops || !loops.hasPureTensorSemantics() || op->getNumResults() != 1 ||
      loops.getIndexingMapsArray() != SmallVector<AffineMap>{all, row} ||
      !llvm::equal(loops.getIteratorTypesArray(),
                   std::array{utils::IteratorType::parallel,
                              utils::IteratorType::reduction}) ||
      getShape(op->getResult(0))[kColumn] != 1)
    return " must have only parallel loops, or else be a linalg.generic that "
           "reduces (m, k) to (m, 0) in a matrix of one column";
  auto isF32Matrix = [](Type type) {
    return isa<RankedTensorType>(type) && getElementTypeOrSelf(type).isF32();
  };
  if (!llvm::all_of(op->getOperandTypes(), isF32Matrix) || !getCombiner(loops))
    return " must reduce f32 by one arith.addf or arith.maximumf of its two "
           "arguments";
  return std::nullopt;
}

std::optional<Statistic> tile::getRowStatistic(Operation *op) {
  if (!reduces(op) || whyNotRowReduction(op))
    return std::nullopt;
  return isa<arith::AddFOp>(getCombiner(cast<linalg::GenericOp>(op)))
             ? Statistic::Sum
             : Statistic::Max;
}

bool tile::needsWholeRows(Operation *op) {
  if (auto find = dyn_cast<FindScaleOp>(op))
    return find.getBlock().getRows() == 1 && find.getBlock().isWhole(kColumn) &&
           find.getRule() != ScaleRule::Mean;
  return isa<TopKOp>(op) || getRowStatistic(op);
}

bool tile::hasShortRows(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return type && type.getRank() == 2 && type.getDimSize(kColumn) >= 1 &&
         type.getDimSize(kColumn) <= kMaxRowLength;
}

int64_t tile::getRowLength(KernelOp kernel) {
  int64_t length = 0;
  for (Operation &op : *kernel.getBody())
    if (needsWholeRows(&op))
      length = std::max(length, getShape(op.getOperand(0))[kColumn]);
  if (length == 0)
    return 0;
  for (Value output : getOutputs(kernel))
    length = std::max(length, getShape(getDomain(output))[kColumn]);
  return length;
}
