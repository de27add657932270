// The rules on the ops of Rows.h, and the sizes of their results.

#include "Rows.h"

#include "Messages.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

bool reference::worksOnRows(Operation *op) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return loops.getNumReductionLoops() > 0;
  return isa<tensor::ConcatOp, HadamardOp, TopKOp, RouteOp, GatherOp,
             GatherSumOp>(op);
}

bool reference::sumsRows(Operation *op) {
  return isa<linalg::GenericOp>(op) && worksOnRows(op) &&
         isa<arith::AddFOp>(op->getRegion(0).front().front());
}

int64_t reference::countChoices(Operation *op, const Shapes &shapes) {
  auto route = dyn_cast<RouteOp>(op);
  return route ? route.getEnds().getType().getDimSize(0)
               : shapes.matrices.at(op->getOperand(0))[kRow];
}

static llvm::Error expectSize(Value matrix, unsigned axis, int64_t wanted,
                              Operation *op, const Shapes &shapes) {
  int64_t found = shapes.matrices.at(matrix)[axis];
  if (found == wanted)
    return llvm::Error::success();
  return fail("the {0} of {1} is {2}, but must be {3}, for {4}",
              describeSize(matrix, axis), describe(matrix), found, wanted,
              describe(op));
}

static bool isRowReduction(linalg::GenericOp op) {
  if (!op || op->getNumOperands() != 2 || op->getNumResults() != 1 ||
      op.getNumLoops() != 2 || op.getNumReductionLoops() != 1 ||
      op.getIteratorTypesArray().back() != utils::IteratorType::reduction ||
      op.getBody()->getOperations().size() != 2)
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Operation &step = op.getBody()->front();
  return maps[0].isIdentity() && maps[1].getNumResults() == 2 &&
         maps[1].getResult(kRow) == maps[0].getResult(kRow) &&
         maps[1].getResult(kColumn) == 0 &&
         getStaticExtents(op->getResultTypes()[0])[kColumn] == 1 &&
         isa<arith::AddFOp, arith::MaximumFOp>(step) &&
         step.getResult(0).getType().isF32() && !step.use_empty() &&
         std::is_permutation(step.operand_begin(), step.operand_end(),
                             op.getBody()->args_begin());
}

static llvm::Error inferReduction(Operation *op, Shapes &shapes) {
  if (!isRowReduction(dyn_cast<linalg::GenericOp>(op)))
    return fail(
        "{0} reduces, but must have only parallel loops, or else reduce "
        "(m, k) to (m, 0) in f32 by one addf or maximumf",
        describe(op));
  int64_t rows = shapes.matrices.at(op->getOperand(0))[kRow];
  if (llvm::Error error = expectSize(op->getOperand(1), kRow, rows, op, shapes))
    return error;
  return shapes.define(op->getResult(0), {rows, 1});
}

static llvm::Error infer(tensor::ConcatOp op, Shapes &shapes) {
  if (op.getDim() != kColumn || op.getRank() != 2 ||
      !isa<Float32Type, BFloat16Type, Float16Type>(getElementTypeOrSelf(op)))
    return fail("{0} must join the columns of matrices of f32, bf16 or f16",
                describe(op.getOperation()));
  Point shape = {shapes.matrices.at(op.getInputs().front())[kRow], 0};
  for (Value input : op.getInputs()) {
    if (llvm::Error error = expectSize(input, kRow, shape[kRow], op, shapes))
      return error;
    shape[kColumn] += shapes.matrices.at(input)[kColumn];
  }
  return shapes.define(op, shape);
}

static llvm::Error infer(HadamardOp op, Shapes &shapes) {
  Point shape = shapes.matrices.at(op.getInput());
  if (shape[kColumn] % op.getLength() != 0)
    return fail("the column count of {0} is {1}, but must be a multiple of {2} "
                "(H2)",
                describe(op.getInput()), shape[kColumn], op.getLength());
  return shapes.define(op, shape);
}

static llvm::Error infer(TopKOp op, Shapes &shapes) {
  int64_t rows = shapes.matrices.at(op.getKeys())[kRow];
  if (op.getValues())
    if (llvm::Error error = expectSize(op.getValues(), kRow, rows, op, shapes))
      return error;
  return shapes.define(op, {rows, op.getType().getDimSize(kColumn)});
}

static llvm::Error infer(RouteOp op, Shapes &shapes) {
  Point ids = shapes.matrices.at(op.getIds());
  if (llvm::Error error =
          shapes.define(op.getEnds(), {1, countChoices(op, shapes)}))
    return error;
  if (llvm::Error error =
          shapes.define(op.getRows(), {1, ids[kRow] * ids[kColumn]}))
    return error;
  return shapes.define(op.getPlaces(), ids);
}

static llvm::Error infer(GatherOp op, Shapes &shapes) {
  Point indices = shapes.matrices.at(op.getIndices());
  return shapes.define(op, {indices[kRow] * indices[kColumn],
                            shapes.matrices.at(op.getSource())[kColumn]});
}

static llvm::Error infer(GatherSumOp op, Shapes &shapes) {
  Point indices = shapes.matrices.at(op.getIndices());
  for (unsigned axis : {kRow, kColumn})
    if (llvm::Error error =
            expectSize(op.getWeights(), axis, indices[axis], op, shapes))
      return error;
  return shapes.define(
      op, {indices[kRow], shapes.matrices.at(op.getSource())[kColumn]});
}

llvm::Error reference::inferRows(Operation *op, Shapes &shapes) {
  return llvm::TypeSwitch<Operation *, llvm::Error>(op)
      .Case<tensor::ConcatOp, HadamardOp, TopKOp, RouteOp, GatherOp,
            GatherSumOp>([&](auto typed) { return infer(typed, shapes); })
      .Default([&](Operation *) { return inferReduction(op, shapes); });
}
