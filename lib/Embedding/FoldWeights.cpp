// Replaces what a product reads by a constant, where that is computed from
// constants alone. Above all that is the `qgemm.pack` of its weights.

#include "Evaluator.h"
#include "Invariants.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "qgemm/Embedding/Passes.h"
#include "qgemm/Support/Emitter.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_FOLDWEIGHTS
#include "qgemm/Embedding/Passes.h.inc"

namespace {

void foldWeights(FunctionOpInterface function) {
  Invariants invariants(function);
  SmallVector<std::pair<Value, DenseElementsAttr>> folded;
  for (Value weights : invariants.findWeights())
    if (DenseElementsAttr data =
            evaluate(invariants.getSlice(weights), weights))
      folded.emplace_back(weights, data);

  SmallVector<Operation *> replaced;
  for (auto [weights, data] : folded) {
    Emitter b(replaced.emplace_back(weights.getDefiningOp()));
    weights.replaceAllUsesWith(b.make<arith::ConstantOp>(data));
  }
  IRRewriter rewriter(function.getContext());
  eraseIfUnused(rewriter, replaced);
}

struct FoldWeights : impl::FoldWeightsBase<FoldWeights> {
  void runOnOperation() override {
    llvm::for_each(findHostFunctions(getOperation()), foldWeights);
  }
};

} // namespace
} // namespace mlir::qgemm::host
