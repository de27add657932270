// mbarriers in shared memory.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_BARRIERS_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_BARRIERS_H

#include "../Schedule/SharedBuffers.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {

inline Value toSharedAddress(Emitter &b, Value pointer) {
  return b.make<LLVM::PtrToIntOp>(b.getI32Type(), pointer);
}

/// `test` is the instruction, as `try_wait.parity`. The loop is inside the
/// assembly, because a branch that LLVM can see makes ptxas spill a large
/// tile's accumulators.
inline void waitForPhase(Emitter &b, StringRef test, Value barrier,
                         Value phase) {
  emitAsm(b,
          "{\n.reg .pred done;\nAGAIN:\nmbarrier." + test +
              ".shared.b64 done, [$0], $1;\n@!done bra AGAIN;\n}",
          "r,r,~{memory}", nullptr, {toSharedAddress(b, barrier), phase});
}

/// The same, but it goes on regardless after a fraction of a second. The result
/// is then wrong, whereas a trap would cost the process its context.
inline void waitForPhaseBriefly(Emitter &b, Value barrier, Value phase) {
  emitAsm(b,
          "{\n.reg .pred done, waits;\n.reg .b32 left;\n"
          "mov.b32 left, 4194304;\nAGAIN:\n"
          "mbarrier.test_wait.parity.shared.b64 done, [$0], $1;\n"
          "@done bra OVER;\nsub.u32 left, left, 1;\n"
          "setp.ne.u32 waits, left, 0;\n@waits bra AGAIN;\nOVER:\n}",
          "r,r,~{memory}", nullptr, {toSharedAddress(b, barrier), phase});
}

/// Whichever of those two the function around `op` asks for. A self-check must
/// end even if its kernels are wrong.
inline void waitForPhaseIn(Emitter &b, Operation *op, StringRef test,
                           Value barrier, Value phase) {
  if (op->getParentOfType<FunctionOpInterface>()->hasAttr(
          "qnvidia.bounded_waits"))
    waitForPhaseBriefly(b, barrier, phase);
  else
    waitForPhase(b, test, barrier, phase);
}

inline void arriveAndExpect(Emitter &b, Value barrier, Value bytes) {
  emitAsm(b, "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;",
          "r,r,~{memory}", nullptr, {toSharedAddress(b, barrier), bytes});
}

/// Copies bytes that are aligned to 16 from global memory. The barrier's phase
/// lasts until they land, if this thread has yet to arrive.
inline void copyInBulk(Emitter &b, Value target, Value source, int64_t bytes,
                       Value barrier) {
  emitAsm(b,
          "mbarrier.expect_tx.shared.b64 [$2], $3;\n"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
          "[$0], [$1], $3, [$2];",
          "r,l,r,r,~{memory}", nullptr,
          {toSharedAddress(b, target), source, toSharedAddress(b, barrier),
           b.i32(bytes)});
}

/// TMA and `wgmma` access memory through the async proxy, and other
/// instructions through the generic one. Synchronization alone does not order
/// the two: this fence must lie between an ordinary access to shared memory and
/// a later asynchronous one, whether either reads or writes.
inline void fenceAsyncProxy(Emitter &b, bool acrossCluster = false) {
  emitAsm(b,
          acrossCluster ? "fence.proxy.async.shared::cluster;"
                        : "fence.proxy.async.shared::cta;",
          "~{memory}", nullptr, {});
}

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_BARRIERS_H
