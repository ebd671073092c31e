// An object has no XLA to fall back on, so an op with no kernel is an error, and no file is written.
//
// RUN: rm -f %t.o
// RUN: not hloreduce-opt %s --emit=object -o %t.o 2>&1 | FileCheck %s
// RUN: not test -e %t.o

func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // CHECK: refused.mlir:[[# @LINE + 1]]:{{[0-9]+}}: error: {{.*}}stablehlo.cholesky
  %r = stablehlo.cholesky %x, lower = true : tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}
