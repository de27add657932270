#include "Cluster.h"

namespace mlir::qgemm::simulator {

WgmmaRegisters::State &WgmmaRegisters::getState(Warp &warp, Register index) {
  if (states.empty())
    states.resize(warp.cluster.code.function.registerCount);
  return states[index];
}

void WgmmaRegisters::use(Warp &warp, Instruction::Kind kind) {
  const Statement &statement = *warp.statement;
  ArrayRef<Operand> operands = statement.operands;
  if (kind == Instruction::Kind::Copy) {
    getState(warp, operands[0].registers[0]) =
        getState(warp, operands[1].registers[0]);
    return;
  }
  for (const Operand &operand : operands) {
    bool isWrite = &operand == operands.begin() && !operand.number;
    for (Register index : operand.registers) {
      State &state = getState(warp, index);
      if (state.group > finished && (isWrite || state.isAccumulator))
        return warp.fail(
            *Lanes{warp.live}, "a register is used while a wgmma has it",
            "no wgmma.wait_group has covered " + describe(*state.wgmma));
      (isWrite ? state.writer : state.reader) = &statement;
      (isWrite ? state.fencesAtWrite : state.fencesAtRead) = fences;
    }
  }
}

Epoch WgmmaRegisters::issue(Warp &warp, ArrayRef<Register> accumulators,
                            ArrayRef<Register> inputs) {
  if (fences == 0)
    warp.fail(0, "missing wgmma.fence before the first wgmma");
  for (bool isAccumulator : {true, false}) {
    for (Register index : isAccumulator ? accumulators : inputs) {
      State &state = getState(warp, index);
      const Statement *user = state.fencesAtWrite == fences ? state.writer
                              : state.fencesAtRead == fences && isAccumulator
                                  ? state.reader
                                  : nullptr;
      if (user)
        warp.fail(0, "missing wgmma.fence",
                  "its register was used by " + describe(*user));
      if (state.group > finished && state.isAccumulator != isAccumulator)
        warp.fail(0, "a register is used while a wgmma has it",
                  "no wgmma.wait_group has covered " + describe(*state.wgmma));
      state.wgmma = warp.statement;
      state.group = committed + 1;
      state.isAccumulator = isAccumulator;
    }
  }
  if (!agent)
    agent = warp.cluster.addAgents(warp.block);
  return {agent, committed + 1};
}

void WgmmaRegisters::wait(Warp &warp, Time pending) {
  if (committed <= finished + pending)
    return;
  finished = committed - pending;
  if (agent)
    warp.clocks.acquire(warp.live, Epoch{agent, finished});
}

} // namespace mlir::qgemm::simulator
