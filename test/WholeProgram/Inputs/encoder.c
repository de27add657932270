#include "encoder.h"

#include <stdio.h>

int main(void) {
  // Two sentences of two tokens, whose rows are three apart.
  int64_t ids[] = {0, 1, -1, 2, 0, -1}, ones[] = {1, 1, 1, 1};
  float states[8];
  QGemmTensor tensors[4];
  QGemmCall call = {tensors, NULL, 0, NULL, 0};
  if (main_graph_query(2, 2, 2, 2, 2, 2, tensors, NULL) != QGEMM_OK)
    return 1;
  tensors[0].data = ids;
  tensors[0].strides[0] = 3;
  tensors[1].data = tensors[2].data = ones;
  tensors[3].data = states;

  ids[0] = 3;
  if (main_graph(&call) == QGEMM_BAD_ARGUMENT)
    puts(qgemmGetLastError());
  ids[0] = 0;
  tensors[3].shape[1] = 1;
  if (main_graph(&call) == QGEMM_BAD_ARGUMENT)
    puts(qgemmGetLastError());
  tensors[3].shape[1] = 2;
  if (main_graph(&call) != QGEMM_OK)
    return 1;
  for (int i = 0; i < 8; ++i)
    printf("%g ", states[i]);
  return 0;
}
