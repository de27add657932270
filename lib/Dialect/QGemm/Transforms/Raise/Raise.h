// The parts of qgemm-raise.

#ifndef QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_RAISE_H
#define QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_RAISE_H

#include "Contraction.h"
#include "Factors.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"

namespace mlir::qgemm::raising {

/// Replaces a contraction of quantized data, or else remarks on a near miss.
void raiseContraction(RewriterBase &rewriter, const Contraction &contraction);

/// Each turns one dialect's ops under `root` into ours.
void raiseTosa(RewriterBase &rewriter, Operation *root);
void raiseQuantCasts(RewriterBase &rewriter, Operation *root);

void registerTosa(DialectRegistry &registry);

/// An emitter that inserts before `op`, and tells the rewriter's listener.
inline Emitter emitBefore(RewriterBase &rewriter, Operation *op) {
  Emitter b(op);
  b.setListener(rewriter.getListener());
  return b;
}

} // namespace mlir::qgemm::raising

#endif // QGEMM_LIB_DIALECT_QGEMM_TRANSFORMS_RAISE_RAISE_H
