#ifndef QGEMM_LIB_BINDINGS_OPTIONS_H
#define QGEMM_LIB_BINDINGS_OPTIONS_H

#include "qgemm/Jit/Program.h"

namespace mlir::qgemm::bindings {

/// The targets `emulate:NAME` and `simulate:NAME` do what those flags of
/// qgemm-run do.
inline CompileOptions makeOptions(StringRef entry, StringRef target,
                                  StringRef schedule, int device) {
  bool emulate = target.consume_front("emulate:");
  std::optional<Simulation> simulation;
  if (!emulate && target.consume_front("simulate:"))
    simulation.emplace();
  return {.entry = entry.str(),
          .target = target.str(),
          .schedule = schedule.str(),
          .emulate = emulate,
          .simulation = simulation,
          .device = device};
}

} // namespace mlir::qgemm::bindings

#endif // QGEMM_LIB_BINDINGS_OPTIONS_H
