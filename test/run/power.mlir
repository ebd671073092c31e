// A power of one half is not a square root at -inf and -0.
//
// RUN: hloreduce-run %s --input="4xf32=-inf -0 4 -4" --backend=reference | FileCheck %s
// RUN: hloreduce-run %s --input="4xf32=-inf -0 4 -4" | FileCheck %s

// CHECK: 2xf32=INF {{-?}}NAN
func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
  %half = stablehlo.constant dense<0.5> : tensor<4xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %powers = stablehlo.power %x, %half : tensor<4xf32>
  %pairs = stablehlo.reshape %powers : (tensor<4xf32>) -> tensor<2x2xf32>
  %sums = stablehlo.reduce(%pairs init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
  return %sums : tensor<2xf32>
}
