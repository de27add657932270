// The rules for the registers of `wgmma`: nothing else may use them until its
// group has been waited for, and a `wgmma.fence` must follow their last use.
//
// PTX's registers are virtual. A plain `mov` only tells ptxas that two are the
// same, so it is no use of either, and its result inherits the source's state.

#ifndef QGEMM_LIB_SIMULATOR_WGMMAREGISTERS_H
#define QGEMM_LIB_SIMULATOR_WGMMAREGISTERS_H

#include "Code.h"

namespace mlir::qgemm::simulator {

class WgmmaRegisters {
public:
  /// Checks and notes an instruction that is not a `wgmma`.
  void use(Warp &warp, Instruction::Kind kind);
  /// The same for a `wgmma`. Returns when it is over.
  Epoch issue(Warp &warp, ArrayRef<Register> accumulators,
              ArrayRef<Register> inputs);

  void fence() { ++fences; }
  void commit() { ++committed; }
  void wait(Warp &warp, Time pending);

private:
  struct State {
    /// The last `wgmma` that has it, and that one's group, from 1.
    const Statement *wgmma = nullptr;
    Time group = 0;
    bool isAccumulator = false;
    /// The last uses by other instructions, and how many fences preceded them.
    const Statement *reader = nullptr, *writer = nullptr;
    unsigned fencesAtRead = 0, fencesAtWrite = 0;
  };

  State &getState(Warp &warp, Register index);

  std::vector<State> states;
  Agent agent = 0;
  unsigned fences = 0;
  Time committed = 0, finished = 0;
};

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_WGMMAREGISTERS_H
