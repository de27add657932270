// What generated code calls only when it runs outside qgemm's own JIT.

#ifndef QGEMM_RUNTIME_EXPORTED_H
#define QGEMM_RUNTIME_EXPORTED_H

#include "qgemm/Runtime/SelfCheck.h"

extern "C" {

/// A function's code for one target.
struct QGemmVariant {
  QGemmEntry entry;
  const char *target;
  /// What a CPU needs, as `+avx2,+fma`.
  const char *features;
  /// The compute capabilities that load it, or 0 for a CPU.
  int32_t leastCapability, mostCapability;
  /// The runtime's own. It starts as 0.
  int32_t state;
  /// What the GPU must pass before it runs this code.
  int32_t checkCount;
  const QGemmSelfCheck *checks;
};

/// What a function's type says of one of its tensors.
struct QGemmSlot {
  uint8_t elementBytes, rank;
};

/// Checks where the call's memory lies, and calls the first variant that this
/// CPU, or the current context's GPU, runs. `slots` ends in a byte of 0.
QGEMM_EXPORT int32_t qgemmRtDispatch(QGemmVariant *variants, int64_t count,
                                     const QGemmSlot *slots, QGemmCall *call);

/// Fails if the variant that the current context's GPU would take is passed
/// over, because of its self-checks.
QGEMM_EXPORT int32_t qgemmRtSelfCheck(QGemmVariant *variants, int64_t count);

/// Prints the last error unless `status` is QGEMM_OK, and returns `status`.
QGEMM_EXPORT int32_t qgemmRtReport(int32_t status);
}

#endif // QGEMM_RUNTIME_EXPORTED_H
