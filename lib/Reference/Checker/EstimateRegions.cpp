// Carries bounds into a region's turn, and out of it.

#include "../Interpreter/Messages.h"
#include "Estimator.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

/// The bytes that hold inexact elements have no bounds of their own.
llvm::Error Estimator::checkCrossing(Value matrix) const {
  if (!find(matrix) || !getOrigin(matrix).getDefiningOp<PackOp>())
    return llvm::Error::success();
  return fail("cannot check {0} where it enters or leaves a region; return "
              "that tensor too, and each step is checked from the target's own "
              "values",
              describe(matrix));
}

llvm::Expected<Estimator> Estimator::enter(Evaluator &inner,
                                           const Turn &turn) const {
  Estimator estimator(inner, fp8Sums);
  estimator.estimates = estimates;
  for (auto [cut, argument] :
       llvm::zip_equal(turn.inputs, inner.getBlock().getArguments())) {
    if (llvm::Error error = checkCrossing(cut.whole))
      return error;
    if (const Estimate *whole = find(cut.whole))
      estimator.estimates[argument] = {
          {cut.of(whole->bounds[kSure]), cut.of(whole->bounds[kLikely])},
          whole->encoding};
  }
  return estimator;
}

llvm::Error Estimator::leave(const Estimator &inner, const Turn &turn) {
  for (auto [cut, yielded] :
       llvm::zip_equal(turn.results, getReturned(inner.evaluator.getBlock()))) {
    if (llvm::Error error = inner.checkCrossing(yielded))
      return error;
    const Estimate *part = inner.find(yielded);
    if (part && !find(cut.whole)) {
      // What earlier turns have written was exact.
      const Matrix &whole = evaluator.get(cut.whole);
      Estimate &estimate = estimates[cut.whole];
      estimate.encoding = part->encoding;
      for (Bounds &bounds : estimate.bounds) {
        if (llvm::Error error =
                Bounds::allocate(whole.getShape(), whole.getLayers())
                    .moveInto(bounds))
          return error;
        for (int64_t layer : llvm::seq(whole.getLayers()))
          bounds.getLayer(layer).copyFrom(
              Bounds::exactly(whole.getLayer(layer), part->encoding));
      }
    }
    if (const Estimate *whole = find(cut.whole))
      for (Confidence confidence : {kSure, kLikely})
        cut.of(whole->bounds[confidence])
            .copyFrom(inner.getBounds(yielded, confidence, whole->encoding));
  }
  return llvm::Error::success();
}
