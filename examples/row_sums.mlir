// RUN: hloreduce-run %s --input="2x3xf32=[1 2 3][4 5 6]" | filecheck %s
// CHECK: 2xf32=6 15
func.func @row_sums(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  return %sums : tensor<2xf32>
}
