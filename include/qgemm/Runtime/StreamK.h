// Stream-K: how the tiles of a badly filled last wave are cut along K, so that
// every block has work. The runtime and the cost model both read this.
//
// Each of those tiles keeps a block for its first part, the head. The blocks
// that would be idle take the other parts, the tails, several each if need be.
// With 3 tiles left for 5 blocks:
//
//   block 0: head 0 . . . . . .
//   block 1: head 1 . . . . . .
//   block 2: head 2 . . . . . .
//   block 3: tail 0 . . tail 2
//   block 4: tail 1 . .
//
// Every tile is cut at the same K. So neighbours still load the same operands
// at the same time, which L2 needs to keep up with them.

#ifndef QGEMM_RUNTIME_STREAMK_H
#define QGEMM_RUNTIME_STREAMK_H

#include "qgemm/Runtime/Runtime.h"

namespace mlir::qgemm::runtime {

inline constexpr int64_t kMostStreamKParts = 8;
/// The low bits of a counter hold its count, and are zero in a tag.
inline constexpr int kStreamKCountBits = 4;
/// What it takes to write a partial tile and to read one, in K steps. These
/// decide the order of summation, which docs/formats.md states.
inline constexpr int64_t kStepsToWritePart = 8, kStepsToReadPart = 4;
/// A tail is a multiple of this many steps, by which main loops are unrolled.
inline constexpr int64_t kTailGranule = 4;

/// The steps by which the last wave ends sooner.
inline int64_t countSavedSteps(const QGemmStreamK &plan) {
  return (plan.parts - 1) * (plan.tailSteps - kStepsToReadPart);
}

/// All but the tag.
inline QGemmStreamK planStreamK(int64_t tiles, int64_t steps, int64_t blocks) {
  QGemmStreamK best = {.parts = 1, .tasks = tiles};
  int64_t cut = blocks > 0 ? tiles % blocks : 0, spare = blocks - cut;
  for (int64_t parts = 2; cut > 0 && parts <= kMostStreamKParts; ++parts) {
    // More would not pay for their traffic.
    int64_t tails = cut * (parts - 1);
    if (tails > blocks)
      break;
    // The tails are written by the time that the head ends.
    int64_t rounds = (tails + spare - 1) / spare;
    int64_t most = (steps - rounds * kStepsToWritePart) / (rounds + parts - 1);
    QGemmStreamK plan = {
        .cutTiles = cut,
        .parts = parts,
        .tailSteps = most / kTailGranule * kTailGranule,
        // After the first round, the heads' blocks have empty tasks.
        .tasks = tiles + tails + (rounds - 1) * cut};
    if (countSavedSteps(plan) > countSavedSteps(best))
      best = plan;
  }
  return best;
}

} // namespace mlir::qgemm::runtime

#endif // QGEMM_RUNTIME_STREAMK_H
