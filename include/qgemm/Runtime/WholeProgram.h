// What the code of a whole program calls: that of a function with other ops
// between its kernels.

#ifndef QGEMM_RUNTIME_WHOLEPROGRAM_H
#define QGEMM_RUNTIME_WHOLEPROGRAM_H

#include "qgemm/Runtime/Runtime.h"

extern "C" {

/// The type of an argument or a result. A dynamic size is negative.
struct QGemmParameter {
  int64_t elementBytes, rank, shape[QGEMM_MAX_RANK];
};

/// Reads dense arguments, and writes its results as a list of words.
using QGemmHostCode = void (*)(const QGemmTensor *arguments, int64_t *results);

/// Does what a QGemmEntry does. `findShapes` reads no data, and gives all sizes
/// of each result. `run` gives the address and then the sizes of each.
QGEMM_EXPORT int32_t qgemmRtRunProgram(QGemmHostCode findShapes,
                                       QGemmHostCode run,
                                       const QGemmParameter *parameters,
                                       int64_t arguments, int64_t results,
                                       QGemmCall *call);

/// The same with tensors on the current context's GPU. `state` is the runtime's
/// own, and starts as null.
QGEMM_EXPORT int32_t qgemmRtRunGpuProgram(QGemmHostCode findShapes,
                                          QGemmHostCode run,
                                          const QGemmParameter *parameters,
                                          int64_t arguments, int64_t results,
                                          QGemmCall *call, void **state);

// The rest may only be called from those two, and does not return on failure.

/// What is not freed is released when the call ends. The thread keeps one
/// call's memory for the next.
QGEMM_EXPORT void *qgemmRtAllocate(int64_t bytes);
QGEMM_EXPORT void qgemmRtFree(void *memory);

/// Ends the call with QGEMM_BAD_ARGUMENT.
[[noreturn]] QGEMM_EXPORT void qgemmRtFail(const char *reason);
/// Ends the call with a kernel's status, unless that is QGEMM_OK.
QGEMM_EXPORT int32_t qgemmRtCheck(int32_t status);

// These are for qgemmRtRunGpuProgram's `run` alone.

QGEMM_EXPORT void *qgemmRtGetStream();
/// Unless `result` is negative, the memory is to hold the result with that
/// number, and may be the caller's.
QGEMM_EXPORT void *qgemmRtAllocateOnGpu(int64_t bytes, int64_t result);
/// The stream's later work may reuse it.
QGEMM_EXPORT void qgemmRtFreeOnGpu(void *memory);
/// The current context's copy of a global, which is made at its first use.
QGEMM_EXPORT void *qgemmRtFindGlobal(const void *initial, int64_t bytes,
                                     int64_t isOnGpu);
/// Waits for the stream, and gives up to 8 bytes of the GPU's memory.
QGEMM_EXPORT int64_t qgemmRtReadFromGpu(void *address, int64_t bytes);
}

#endif // QGEMM_RUNTIME_WHOLEPROGRAM_H
