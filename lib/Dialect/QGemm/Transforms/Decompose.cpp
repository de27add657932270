// qgemm-decompose: the pass, and the ops that work element by element.

#include "Decompose.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "qgemm/Dialect/QGemm/Transforms/Passes.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qgemm {
#define GEN_PASS_DEF_DECOMPOSE
#include "qgemm/Dialect/QGemm/Transforms/Passes.h.inc"
} // namespace mlir::qgemm

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::decomposition;

Indices decomposition::getSizes(Emitter &b, Value matrix) {
  return {b.createOrFold<tensor::DimOp>(matrix, kRow),
          b.createOrFold<tensor::DimOp>(matrix, kColumn)};
}

Value decomposition::makeEmpty(Emitter &b, RankedTensorType type,
                               Indices sizes) {
  SmallVector<Value, 2> dynamicSizes;
  for (unsigned axis : {kRow, kColumn})
    if (type.isDynamicDim(axis))
      dynamicSizes.push_back(sizes[axis]);
  return b.make<tensor::EmptyOp>(type, dynamicSizes);
}

Value decomposition::generate(Emitter &b, RankedTensorType type, Indices sizes,
                              ValueRange inputs,
                              function_ref<Value(Indices, ValueRange)> body) {
  SmallVector<AffineMap> maps(inputs.size() + 1, b.getMultiDimIdentityMap(2));
  SmallVector<utils::IteratorType> iterators(2, utils::IteratorType::parallel);
  // The callback's builder is `b`, moved into the body.
  auto op = b.make<linalg::GenericOp>(
      type, inputs, makeEmpty(b, type, sizes), maps, iterators,
      [&](OpBuilder &, Location, ValueRange elements) {
        Indices position = {b.make<linalg::IndexOp>(kRow),
                            b.make<linalg::IndexOp>(kColumn)};
        b.make<linalg::YieldOp>(body(position, elements.drop_back()));
      });
  return op.getResult(0);
}

Scaling decomposition::readScaling(Emitter &b, const Operand &operand,
                                   Indices position) {
  auto read = [&](const Grid &grid) -> Value {
    Indices index;
    for (unsigned axis : {kRow, kColumn})
      index[axis] = grid.block.isWhole(axis)
                        ? b.index(0)
                        : b.div(b.add(position[axis], operand.origin[axis]),
                                grid.block.getSize(axis));
    return b.make<tensor::ExtractOp>(grid.values, index);
  };
  Scaling scaling{operand.encoding, operand.constantZero};
  if (operand.zeros)
    scaling.zeros = read(*operand.zeros);
  for (const Grid &level : operand.scales)
    scaling.scales.push_back(readLevel(b, read(level), level.encoding));
  for (const Grid &level : operand.minimums)
    scaling.minimums.push_back(readLevel(b, read(level), level.encoding));
  if (operand.highBits)
    scaling.highBits = read(*operand.highBits);
  scaling.table = operand.table;
  return scaling;
}

Value decomposition::dequantize(Emitter &b, const Operand &operand,
                                RankedTensorType type) {
  if (operand.isPlain() && operand.data.getType() == type)
    return operand.data;
  return generate(b, type, getSizes(b, operand.data), operand.data,
                  [&](Indices position, ValueRange elements) {
                    Numerics numerics(b);
                    Value value = numerics.dequantize(
                        elements[0], readScaling(b, operand, position));
                    return numerics.fromF32(value, type.getElementType());
                  });
}

static Value quantize(Emitter &b, QuantizeOp op) {
  return generate(b, op.getType(), getSizes(b, op.getInput()), op.getInput(),
                  [&](Indices position, ValueRange elements) {
                    return Numerics(b).quantize(
                        op, elements[0],
                        readScaling(b, op.getQuantized(), position));
                  });
}

static Value rewrite(Emitter &b, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<MatmulOp, FindScaleOp, UnpackOp, PackOp, HadamardOp, TopKOp,
            GatherOp, GatherSumOp>(
          [&](auto typed) { return decomposition::decompose(b, typed); })
      .Case([&](QuantizeOp typed) { return quantize(b, typed); })
      .Case([&](DequantizeOp typed) {
        return dequantize(b, typed.getQuantized(), typed.getType());
      });
}

Value decomposition::emitDecomposed(RewriterBase &rewriter, Operation *op) {
  // Only what folding has left in use reaches the rewriter.
  Block staging;
  Emitter b(op);
  b.setInsertionPointToEnd(&staging);
  Value result = rewrite(b, op);
  staging.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *created) {
    if (created != result.getDefiningOp() && isOpTriviallyDead(created))
      created->erase();
  });
  rewriter.setInsertionPoint(op);
  IRMapping copies;
  for (Operation &created : staging)
    rewriter.clone(created, copies);
  return copies.lookupOrDefault(result);
}

static void expandRoute(RewriterBase &rewriter, RouteOp op) {
  Emitter b(op);
  b.setListener(rewriter.getListener());
  rewriter.replaceOp(op, decomposition::decompose(b, op));
}

void qgemm::decompose(RewriterBase &rewriter, Operation *root) {
  root->walk([&](Operation *op) {
    if (isa<FusedOp, GroupedOp, BatchOp>(op))
      expandRegion(rewriter, op);
    else if (auto route = dyn_cast<RouteOp>(op))
      expandRoute(rewriter, route);
    else if (isa_and_present<QGemmDialect>(op->getDialect()) &&
             !op->hasTrait<OpTrait::IsTerminator>())
      rewriter.replaceOp(op, emitDecomposed(rewriter, op));
  });
}

Operand qgemm::getPlainOperand(Value matrix) {
  return {
      matrix,
      {},
      ClauseAttr::get(matrix.getContext(), Encoding::Signed, 0, {}, {}, 0, 0)};
}

void qgemm::eraseIfUnused(RewriterBase &rewriter, ArrayRef<Operation *> ops) {
  llvm::SetVector<Operation *> pending(ops.begin(), ops.end());
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    if (!isOpTriviallyDead(op))
      continue;
    op->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && !op->isAncestor(source))
          pending.insert(source);
    });
    rewriter.eraseOp(op);
  }
}

namespace {
struct DecomposePass : qgemm::impl::DecomposeBase<DecomposePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    qgemm::decompose(rewriter, getOperation());
  }
};
} // namespace
