// A thread's index among the threads of its role, and warp-level operations.

#ifndef QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_THREADS_H
#define QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_THREADS_H

#include "../IR/Dialect.h"
#include "../Schedule/Block.h"

namespace mlir::qgemm::tile::nvidia {

struct Threads {
  /// The threads that run `op`. Their numbers are read where the role starts.
  static Threads around(Operation *op);

  /// Runs `body` on one thread.
  void elect(Emitter &b, function_ref<void()> body) const;
  /// Waits for all of them, but not for another role.
  void synchronize(Emitter &b) const;
  /// Shares out the pieces of a tile row by row, and gives each one's corner.
  void forEachPiece(Emitter &b, Point shape, Point piece, bool unroll,
                    function_ref<void(Position)> body) const;

  int64_t count;
  Value thread, warp, lane;
  /// The named barrier of this role. Barrier 0 is the whole block's.
  int64_t barrier = 1;
};

/// Whether the last role is a producer whose last warp does nothing but issue
/// TMA copies.
inline bool hasTmaWarp(const Schedule &schedule) {
  return schedule.copy == CopyMethod::Bulk && schedule.producerWarps > 1 &&
         schedule.producerWarps < kWarpsPerGroup &&
         (schedule.gating == Gating::None ||
          schedule.gating == Gating::Together);
}

/// The region of the qtile.warp_specialize that holds `op`, or else the body of
/// its kernel.
Region &getRole(Operation *op);
/// Whether the role's last warp is that TMA warp.
bool endsInTmaWarp(Region &role);
/// The threads of a role that share out its work. A TMA warp is not among them,
/// and with ping-pong they are those of one consumer.
int64_t countThreads(Region &role);
/// The threads of a block, once warp specialization has been lowered.
int64_t countBlockThreads(KernelOp kernel);

/// A warp's collective operations.
const Subgroup &getWarp();

/// The architecture of the module around `op`. If that has no target of this
/// back end, this reports it and returns null.
const Architecture *findArchitecture(Operation *op);

/// The warp's number in its block, in a form that ptxas knows to be uniform.
Value getUniformWarp(Emitter &b);

/// Where the element numbered `index` lies in a fragment.
Position locateInFragment(Emitter &b, const Layout &fragment, Value index);

/// A 32-bit value from the lane whose number differs in the bits of `mask`.
Value exchangeWithLane(Emitter &b, Value value, int64_t mask);

/// Within each four lanes, transposes each 4x4 matrix of pairs of elements,
/// which are at most 16 bits wide. A lane's row of it is eight of its `values`.
Value transposeQuads(Emitter &b, Value lane, Value values);

} // namespace mlir::qgemm::tile::nvidia

#endif // QGEMM_LIB_BACKEND_NVIDIA_TRANSFORMS_THREADS_H
