// Launches the exported docs/examples/fp8_block_gemm.mlir through the driver.

#include "fp8_block_gemm.h"

#include <stdio.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuMemAlloc_v2(void **memory, size_t bytes);
int cuMemFree_v2(void *memory);

static void *buffers[6];
static int count = 0;

static void *allocate(size_t bytes) {
  cuMemAlloc_v2(&buffers[count], bytes + 1);
  return buffers[count++];
}

static void report(int32_t status) {
  printf("status %d %s\n", (int)status, status ? qgemmGetLastError() : "");
  fflush(stdout);
}

int main(void) {
  const size_t rows = 200, size = 4096;
  int64_t bytes = 0;
  void *context = NULL;
  report(fp8_block_gemm_query(rows, NULL, &bytes));
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
      cuCtxPushCurrent_v2(context))
    return 1;
  fp8_block_gemm_query(rows, NULL, &bytes);
  report(fp8_block_gemm_run(
      rows, allocate(rows * size), allocate(rows * 128), allocate(size * size),
      allocate(4096), allocate(rows * size * 2), allocate(bytes), bytes, NULL));
  while (count > 0)
    cuMemFree_v2(buffers[--count]);
  return 0;
}
