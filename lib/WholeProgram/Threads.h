// Gives a GPU's thread to each point of a linalg op's parallel loops.

#ifndef QGEMM_LIB_WHOLEPROGRAM_THREADS_H
#define QGEMM_LIB_WHOLEPROGRAM_THREADS_H

#include "Passes.h"

namespace mlir::qgemm::whole {

/// Puts those loops first, in the order of the first result's axes. It may
/// replace `op`.
linalg::LinalgOp orderForThreads(linalg::LinalgOp op);

// These two take an op that has that order.

Value countThreads(Emitter &b, linalg::LinalgOp op);

/// Replaces `op` by the loops that are left to the thread with that number.
LogicalResult lowerToThread(linalg::LinalgOp op, Value thread);

} // namespace mlir::qgemm::whole

#endif // QGEMM_LIB_WHOLEPROGRAM_THREADS_H
