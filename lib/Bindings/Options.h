#ifndef QGEMM_LIB_BINDINGS_OPTIONS_H
#define QGEMM_LIB_BINDINGS_OPTIONS_H

#include "qgemm/Jit/Program.h"

namespace mlir::qgemm::bindings {

/// For tests, the target `emulate:NAME` does what `qgemm-run --emulate` does.
inline CompileOptions makeOptions(StringRef entry, StringRef target,
                                  StringRef schedule, int device) {
  bool emulate = target.consume_front("emulate:");
  return {.entry = entry.str(),
          .target = target.str(),
          .schedule = schedule.str(),
          .emulate = emulate,
          .device = device};
}

} // namespace mlir::qgemm::bindings

#endif // QGEMM_LIB_BINDINGS_OPTIONS_H
