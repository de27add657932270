// Helpers for defining a CPU's instructions. Each lane is one column of the
// result, so no accumulation crosses lanes. The lhs is a few values of one row,
// broadcast to every lane.

#ifndef QGEMM_BACKEND_GENERIC_SIMDINSTRUCTIONS_H
#define QGEMM_BACKEND_GENERIC_SIMDINSTRUCTIONS_H

#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile::generic {

/// For an instruction that adds `k` products to each of `lanes` accumulators.
InstructionInfo describeDot(int64_t lanes, int64_t k, Type operand,
                            Type accumulator);
/// The same for four signed-by-unsigned byte products, into i32.
InstructionInfo describeByteDot(MLIRContext *context, int64_t lanes);

/// Checks that `lanes` is a power of two from `least` to `most`.
LogicalResult verifyLanes(function_ref<InFlightDiagnostic()> emitError,
                          int64_t lanes, int64_t least = 1, int64_t most = 64);

/// The lhs's 32 bits in each lane.
Value broadcastLhs(Emitter &b, const MmaStep &step);
/// Adds the byte products within each element of the accumulator, in portable
/// code.
Value emitByteDot(Emitter &b, const MmaStep &step);

} // namespace mlir::qgemm::tile::generic

#endif // QGEMM_BACKEND_GENERIC_SIMDINSTRUCTIONS_H
