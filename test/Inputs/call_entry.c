// Calls a compiled function of matrices, on another architecture than the
// test's. For each argument and then for the one result, the command line has a
// file, its rows, its columns and the bytes of an element.

#include "qgemm/Runtime/Runtime.h"

#include <stdio.h>
#include <stdlib.h>

int32_t ENTRY(QGemmCall *call);

int main(int count, char **arguments) {
  QGemmTensor tensors[16];
  int last = (count - 1) / 4 - 1;
  size_t bytes = 0;
  for (int i = 0; i <= last; ++i) {
    char **own = arguments + 1 + 4 * i;
    int64_t rows = atoll(own[1]), columns = atoll(own[2]);
    bytes = rows * columns * atoll(own[3]);
    tensors[i] = (QGemmTensor){malloc(bytes), {rows, columns}, {columns, 1}};
    if (i < last &&
        fread(tensors[i].data, 1, bytes, fopen(own[0], "rb")) != bytes)
      return 2;
  }
  QGemmCall call = {.tensors = tensors, .isQuery = 1};
  int32_t status = ENTRY(&call);
  call.isQuery = 0;
  call.workspace =
      aligned_alloc(QGEMM_WORKSPACE_ALIGNMENT, call.workspaceBytes);
  if (status != QGEMM_OK || ENTRY(&call) != QGEMM_OK) {
    fprintf(stderr, "%s\n", qgemmGetLastError());
    return 1;
  }
  FILE *result = fopen(arguments[count - 4], "wb");
  return fwrite(tensors[last].data, 1, bytes, result) != bytes;
}
