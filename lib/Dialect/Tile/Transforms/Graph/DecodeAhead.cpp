// A matmul's loop would decode the activations again for each tile of columns,
// and may have to give up its fastest instruction to do so. Where the back end
// asks for it, a kernel of its own decodes them once, with no rounding.

#include "DecodedLhs.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_DECODEAHEAD
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// `kernel` is a product, or a fused region whose products share their lhs.
void decodeAhead(Operation *kernel, const Target &target) {
  SmallVector<MatmulOp> products = collect<MatmulOp>(kernel);
  std::optional<DecodedLhs> lhs = DecodedLhs::of(products, target);
  if (!lhs || lhs->form.terms > 1)
    return;
  Emitter ahead(kernel);
  Operand decoded = lhs->left;
  decoded.data = lhs->decode(ahead);
  if (lhs->isWorse(decoded, target))
    return;
  for (MatmulOp op : products) {
    Emitter b(op);
    replaceOp(op, multiplyLike(b, op, decoded, op.getDest()).getResult());
  }
}

struct DecodeAhead : impl::DecodeAheadBase<DecodeAhead> {
  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target)
      return signalPassFailure();
    llvm::SetVector<Operation *> kernels;
    getOperation().walk([&](MatmulOp op) {
      kernels.insert(isa<FusedOp>(op->getParentOp()) ? op->getParentOp() : op);
    });
    for (Operation *kernel : kernels)
      decodeAhead(kernel, *target);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
