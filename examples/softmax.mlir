// The softmax of each row, and the sum of its exponentials. examples/softmax.c calls it as an object file.
//
// RUN: hloreduce-run %s --input="2x4xf32=[0 0 0 0][7 7 -inf -inf]" | filecheck %s
// CHECK:      2x4xf32=[0.25 0.25 0.25 0.25][0.5 0.5 0 0]
// CHECK-NEXT: 2xf32=4 2
func.func @softmax(%x: tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2xf32>) {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %top = stablehlo.reduce(%x init: %lowest) applies stablehlo.maximum across dimensions = [1]
    : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
  %tops = stablehlo.broadcast_in_dim %top, dims = [0] : (tensor<2xf32>) -> tensor<2x4xf32>
  %shifted = stablehlo.subtract %x, %tops : tensor<2x4xf32>
  %terms = stablehlo.exponential %shifted : tensor<2x4xf32>
  %total = stablehlo.reduce(%terms init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
  %totals = stablehlo.broadcast_in_dim %total, dims = [0] : (tensor<2xf32>) -> tensor<2x4xf32>
  %shares = stablehlo.divide %terms, %totals : tensor<2x4xf32>
  return %shares, %total : tensor<2x4xf32>, tensor<2xf32>
}
