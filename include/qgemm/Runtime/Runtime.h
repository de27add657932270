// The C ABI of a compiled function, and the runtime that generated code calls.
// Nothing here depends on LLVM.

#ifndef QGEMM_RUNTIME_RUNTIME_H
#define QGEMM_RUNTIME_RUNTIME_H

#include <stdint.h>

#define QGEMM_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

enum { QGEMM_MAX_RANK = 4, QGEMM_WORKSPACE_ALIGNMENT = 256 };

enum QGemmStatus {
  QGEMM_OK = 0,
  QGEMM_BAD_ARGUMENT = 1,
  QGEMM_DEVICE_ERROR = 2
};

/// An array in the target's memory, aligned to its element. Strides count
/// elements, are not negative, and the last one is 1.
typedef struct QGemmTensor {
  void *data;
  int64_t shape[QGEMM_MAX_RANK];
  int64_t strides[QGEMM_MAX_RANK];
} QGemmTensor;

typedef struct QGemmCall {
  /// The function's arguments, then its results. No result overlaps another
  /// tensor.
  QGemmTensor *tensors;
  /// Scratch memory of the target, aligned to QGEMM_WORKSPACE_ALIGNMENT.
  void *workspace;
  int64_t workspaceBytes;
  /// The CUstream to launch on, in the current context.
  void *stream;
  /// If set, the function runs nothing and reads no data. It checks the
  /// arguments' shapes, and fills in the results' shapes and `workspaceBytes`.
  int64_t isQuery;
} QGemmCall;

/// A compiled function. It checks every size, and returns a QGemmStatus.
typedef int32_t (*QGemmEntry)(QGemmCall *call);

/// Why this thread's last failed call failed.
QGEMM_EXPORT const char *qgemmGetLastError(void);

/// Limits the threads of CPU kernels. 0 means one per core that we may use.
QGEMM_EXPORT void qgemmSetNumThreads(int32_t count);

typedef void (*QGemmTask)(void *context, int64_t first, int64_t end);

/// Calls `task` on disjoint ranges that cover [0, count), on threads with 1 MiB
/// of stack to spare, and waits for them.
typedef void (*QGemmParallelFor)(void *host, QGemmTask task, void *context,
                                 int64_t count);

/// Has the CPU kernels that this thread calls run on a host's own threads,
/// which would otherwise compete with ours. Null brings ours back.
QGEMM_EXPORT void qgemmSetParallelFor(QGemmParallelFor parallelFor, void *host);

// The rest is for generated code.

/// Records "<what> is <found>, but must be <relation><wanted>" as the last
/// error, and returns QGEMM_BAD_ARGUMENT.
QGEMM_EXPORT int32_t qgemmRtReject(const char *what, int64_t found,
                                   const char *relation, int64_t wanted);

/// Calls `task` on disjoint ranges that cover [0, count), and waits for them.
/// `nanoseconds` is a rough guess at one thread's time for all of it, so that
/// small jobs can stay on the calling thread.
QGEMM_EXPORT void qgemmRtParallelFor(QGemmTask task, void *context,
                                     int64_t count, int64_t nanoseconds);

/// The kernels of one compiled module.
typedef struct QGemmGpuModule {
  /// A cubin, or PTX that ends in a NUL.
  const void *image;
  /// The runtime's own. It starts as null.
  void *state;
} QGemmGpuModule;

typedef struct QGemmGpuKernel {
  const char *name;
  /// The kernel's number in its module, counting from 0.
  int32_t index;
  int32_t threads;
  int32_t sharedBytes;
  /// Blocks per cluster, which the kernel also declares itself.
  int32_t clusterSize;
  /// If set, no more blocks are launched than the GPU holds at once.
  int32_t isPersistent;
  /// If set, it may start while the stream's previous kernel runs, and waits
  /// for that itself.
  int32_t startsEarly;
} QGemmGpuKernel;

/// Launches a cluster for each task, or fewer: every kernel strides over its
/// tasks. Does nothing for no tasks. `parameters` points at each argument.
QGEMM_EXPORT int32_t qgemmRtLaunch(QGemmGpuModule *module,
                                   const QGemmGpuKernel *kernel, int64_t tasks,
                                   void **parameters, void *stream);

/// How stream-K shares out a kernel's tiles. StreamK.h describes it.
typedef struct QGemmStreamK {
  /// The last tiles, whose K is cut into parts.
  int64_t cutTiles;
  int64_t parts;
  /// The K steps of each part but the first.
  int64_t tailSteps;
  int64_t tasks;
  /// Tells this launch's counters from whatever the workspace held before.
  uint64_t tag;
} QGemmStreamK;

/// For `tiles` of `steps` each, on `blocks` blocks. With 0 blocks nothing is
/// cut. All but the tag follows from those numbers alone.
QGEMM_EXPORT void qgemmRtPlanStreamK(QGemmStreamK *plan, int64_t tiles,
                                     int64_t steps, int64_t blocks);

/// Fills the 128 bytes at `map`, aligned to 64, with the TMA descriptor of a
/// row-major matrix. Reads out of bounds give zero. `swizzleBytes` is 0, 32, 64
/// or 128. An empty matrix gives a map that must not be used. Unless `count` is
/// 0, the map has a third axis, of that many matrices `everyBytes` apart.
QGEMM_EXPORT int32_t qgemmRtMakeTensorMap(void *map, void *data,
                                          int64_t elementBytes, int64_t rows,
                                          int64_t columns, int64_t strideBytes,
                                          int64_t boxRows, int64_t boxColumns,
                                          int64_t swizzleBytes, int64_t count,
                                          int64_t everyBytes);

#ifdef __cplusplus
}
#endif

#endif // QGEMM_RUNTIME_RUNTIME_H
