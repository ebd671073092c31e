// RUN: %python -c "import numpy as np; np.savez('%t.npz', x=np.float32([5, 7]), w=np.float32([1, 2]))"
// RUN: hloreduce-run %s --backend=reference --input=@%t.npz | FileCheck %s
// CHECK: 2xf32=4 5
// RUN: hloreduce-run %s --backend=reference --input=@%t.npz:w --input=@%t.npz:x | FileCheck %s --check-prefix=NAMED
// NAMED: 2xf32=-4 -5

func.func @main(%x: tensor<2xf32>, %w: tensor<2xf32>) -> tensor<2xf32> {
  %gap = stablehlo.subtract %x, %w : tensor<2xf32>
  return %gap : tensor<2xf32>
}
