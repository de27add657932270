// Prints the embedding of one sentence: the mean of its tokens' states.
//
//   embed TOKEN_ID...

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// MLIR's descriptors of a `memref<?x?xi64>` and a `memref<?x?x?xf32>`.
typedef struct {
  int64_t *allocated, *data, offset, sizes[2], strides[2];
} Tokens;
typedef struct {
  float *allocated, *data;
  int64_t offset, sizes[3], strides[3];
} States;

void _mlir_ciface_encode(States *result, Tokens *ids, Tokens *mask,
                         Tokens *types);

enum { MAX_TOKENS = 512 };

int main(int argc, char **argv) {
  static int64_t ids[MAX_TOKENS], mask[MAX_TOKENS], types[MAX_TOKENS];
  int64_t count = argc - 1;
  if (count < 1 || count > MAX_TOKENS) {
    fprintf(stderr, "usage: embed TOKEN_ID..., with up to %d of them\n",
            MAX_TOKENS);
    return 2;
  }
  for (int64_t i = 0; i < count; ++i) {
    ids[i] = atoll(argv[i + 1]);
    mask[i] = 1;
  }
  Tokens inputs[] = {{ids, ids, 0, {1, count}, {count, 1}},
                     {mask, mask, 0, {1, count}, {count, 1}},
                     {types, types, 0, {1, count}, {count, 1}}};
  States states;
  _mlir_ciface_encode(&states, &inputs[0], &inputs[1], &inputs[2]);

  for (int64_t column = 0; column < states.sizes[2]; ++column) {
    double sum = 0;
    for (int64_t token = 0; token < count; ++token)
      sum += states.data[states.offset + token * states.strides[1] + column];
    printf("%.7g\n", sum / (double)count);
  }
  free(states.allocated);
  return 0;
}
