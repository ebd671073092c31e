// The logarithm of a normal value is NaN half the time, so the inputs are drawn again.
// RUN: hloreduce-run %s --benchmark 2>&1 | FileCheck %s
// CHECK: 2xf32={{-[0-9.]+ -[0-9.]+$}}
// CHECK-NEXT: benchmark @main: median {{.*}}; the kernels' share of the call is {{[1-9][0-9]*}}%

// RUN: hloreduce-run %s --backend=stock --input=2x100000xf32=1 | FileCheck %s --check-prefix=STOCK
// STOCK: 2xf32=0 0

func.func @main(%x: tensor<2x100000xf32>) -> tensor<2xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %log = stablehlo.log %x : tensor<2x100000xf32>
  %sum = stablehlo.reduce(%log init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<2x100000xf32>, tensor<f32>) -> tensor<2xf32>
  return %sum : tensor<2xf32>
}
