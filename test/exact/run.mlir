// RUN: hloreduce-run %s --exact --all-digits | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --exact --all-digits --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --exact --all-digits --backend=reference | FileCheck --match-full-lines %s

// CHECK-LABEL: EXEC @a_sum_beside_a_maximum
// CHECK: 2xf32=3 16777218
// CHECK: 2xf32=1E+30 16777216
func.func @a_sum_beside_a_maximum() -> (tensor<2xf32>, tensor<2xf32>) {
  %x = util.unfoldable_constant dense<[[1.0e30, 3.0, -1.0e30], [16777216.0, 1.0, 1.0e-30]]> : tensor<2x3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %r:2 = stablehlo.reduce(%x init: %zero), (%x init: %zero) across dimensions = [1]
      : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<f32>, tensor<f32>) -> (tensor<2xf32>, tensor<2xf32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<f32>, %d: tensor<f32>) {
      %sum = stablehlo.add %b, %a : tensor<f32>
      %largest = stablehlo.maximum %c, %d : tensor<f32>
      stablehlo.return %sum, %largest : tensor<f32>, tensor<f32>
    }
  return %r#0, %r#1 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: EXEC @a_constant_input
// CHECK: f32=1
func.func @a_constant_input() -> tensor<f32> {
  %x = stablehlo.constant dense<[3.0e38, 3.0e38, 1.0, -3.0e38]> : tensor<4xf32>
  %init = stablehlo.constant dense<-3.0e38> : tensor<f32>
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0]
      : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}
