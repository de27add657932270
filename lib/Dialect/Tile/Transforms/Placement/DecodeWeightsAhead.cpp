// A matmul's loop decodes the weights again for each tile of rows. With enough
// rows it costs less to decode them once into the workspace, and the back end
// says how many that takes.

#include "../Graph/DecodedOperand.h"
#include "ManyRowsBranch.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_DECODEWEIGHTSAHEAD
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Larger weights, such as a vocabulary's, would undo what quantizing saves.
constexpr int64_t kMostBytes = int64_t{1} << 29;

/// Has `dot` multiply `weights`, which are too large by `factor`.
void replaceWeights(ScaledDotOp dot, const Operand &weights, double factor) {
  Emitter b(dot);
  auto product = b.make<ScaledDotOp>(
      Product{dot.getProduct().lhs, weights}, Value(), Value(),
      factor == 1 ? dot.getDest() : fill(b, dot, 0), Instruction());
  product->setDiscardableAttrs(dot->getDiscardableAttrDictionary());
  product->removeAttr(QGemmDialect::kBoundedScalesAttr);
  Value result = product;
  if (factor != 1)
    result = convert(b,
                     b.add(b.mul(product, fill(b, product, 1 / factor)),
                           convert(b, dot.getDest(), b.getF32Type())),
                     getElementTypeOrSelf(dot.getType()));
  replaceOp(dot, result);
}

LogicalResult decodeAhead(ManyRowsBranch &branch, ScaledDotOp dot,
                          const DecodedForm &form) {
  ViewOp view = branch.allocateLike(getViewOf(dot.getRhs()), form.element,
                                    Layout::rowMajor());
  if (!view || branch.getKnownBytes().value_or(INT64_MAX) > kMostBytes)
    return failure();
  DecodedOperand weights(dot.getProduct().rhs, form);
  weights.left.data = branch.computeAhead(view, [&](Emitter &b) {
    weights.applied.data = readAgain(b, weights.applied.data);
    weights.applied.updateGrids([&](StringRef, Grid &grid) {
      grid.values = readAgain(b, grid.values);
    });
    return weights.decode(b);
  });
  replaceWeights(dot, weights.left, form.factor);
  return success();
}

struct DecodeWeightsAhead : impl::DecodeWeightsAheadBase<DecodeWeightsAhead> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    auto rewrite = [&](ManyRowsBranch &branch,
                       const Workload &work) -> std::optional<int64_t> {
      std::optional<DecodedForm> form =
          target->backend->chooseDecodedWeights(work, *target);
      KernelOp product = branch.getProduct();
      if (!form ||
          failed(rewriteEach<ScaledDotOp>(product, [&](ScaledDotOp dot) {
            return decodeAhead(branch, dot, *form);
          })))
        return std::nullopt;
      eraseDeadOps(product);
      return target->backend->findBreakEvenRows(work, describeWork(product),
                                                *target);
    };
    ManyRowsBranch::tryOnEach(getOperation(), *target, rewrite);
  }
};

} // namespace
} // namespace mlir::qgemm::tile
