/* Calls examples/softmax.mlir with no Python and no XLA. docs/reference/opt.md has the commands that build it. */
#include <stdio.h>

#include "softmax.h"

int main(void) {
  static char scratch[HLOREDUCE_SOFTMAX_SCRATCH_BYTES];
  const float x[2][4] = {{1, 1, 1, 1}, {0, 1, 2, 3}};
  float shares[2][4], totals[2];

  hloreduce_softmax(&x[0][0], &shares[0][0], totals, scratch);
  for (int row = 0; row < 2; row++) {
    for (int column = 0; column < 4; column++) printf("%.3f ", shares[row][column]);
    printf("of %.3f\n", totals[row]);
  }
  return 0;
}
