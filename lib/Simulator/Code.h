// A kernel whose statements have been decoded, and are ready to execute.

#ifndef QGEMM_LIB_SIMULATOR_CODE_H
#define QGEMM_LIB_SIMULATOR_CODE_H

#include "Ordering.h"
#include "Parser.h"

#include <functional>

namespace mlir::qgemm::simulator {

class Warp;

/// Executes an instruction for the lanes whose guard holds.
using Action = std::function<void(Warp &, Mask)>;

struct Instruction {
  enum class Kind : uint8_t { Plain, Copy, Wgmma, Branch, Exit };

  Action action;
  Kind kind = Kind::Plain;
  /// Of a `.sync` instruction: the lanes that wait for each other first.
  std::optional<Register> members;
};

/// All that a special register depends on.
struct ThreadPosition {
  std::array<unsigned, 3> thread, block, blockShape, gridShape;
  unsigned lane, rank, clusterSize;
};

struct Code {
  std::string ptx;
  Function function;
  /// One for each statement.
  std::vector<Instruction> instructions;
  bool usesWgmma = false;
};

/// Nothing if the simulator has no special register of that name.
std::optional<unsigned> readSpecialRegister(StringRef name,
                                            const ThreadPosition &position);

} // namespace mlir::qgemm::simulator

#endif // QGEMM_LIB_SIMULATOR_CODE_H
