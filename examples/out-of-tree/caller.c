/* Calls the function of test/from_c.mlir, whose RUN lines build this file. */
#include <stdio.h>

#include "row_sums.h"

int main(void) {
  static char scratch[ROW_SUMS_SCRATCH_BYTES];
  static float x[2][512];
  float sums[2];

  for (int i = 0; i < 512; i++) {
    x[0][i] = 1;
    x[1][i] = (float)i;
  }
  row_sums(&x[0][0], sums, scratch);
  printf("sums: %g %g\n", sums[0], sums[1]);
  return 0;
}
