/* Calls the function of object.mlir, and prints its results. */
#include <stdio.h>
#include <stdlib.h>

#include "main.h"

static void show(const char *name, const float *values, int count) {
  printf("%s", name);
  for (int i = 0; i < count; i++) printf(" %g", values[i]);
  printf("\n");
}

int main(void) {
  const float x[] = {2, 9, 0, 6, 0, 4, 6, 3, 2, 4};
  float medians[2], norms[2], sums[10];
  void *scratch = malloc(HLOREDUCE_MAIN_SCRATCH_BYTES);
  hloreduce_main(x, medians, norms, sums, scratch);
  free(scratch);
  show("medians", medians, 2);
  show("twice the norms", norms, 2);
  show("prefix sums", sums, 10);
  return 0;
}
