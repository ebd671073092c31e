// RUN: hloreduce-run %s --backend=reference | FileCheck %s
// RUN: hloreduce-run %s | FileCheck %s

// Of equal elements a window takes the first in row-major order, and never the padding. The four windows take the
// elements at (0, 1), (0, 1), (1, 0) and (1, 2).
// CHECK: 3x3xf32=[0 11 0][100 0 1000][0 0 0]
func.func @main() -> tensor<3x3xf32> {
  %x = util.unfoldable_constant dense<[[0.0, 2.0, 2.0], [2.0, 1.0, 2.0], [2.0, 2.0, 0.0]]> : tensor<3x3xf32>
  %source = util.unfoldable_constant dense<[[1.0, 10.0], [100.0, 1000.0]]> : tensor<2x2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %y = "stablehlo.select_and_scatter"(%x, %source, %zero) <{padding = dense<1> : tensor<2x2xi64>,
      window_dimensions = array<i64: 3, 3>, window_strides = array<i64: 2, 2>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %stays = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %stays : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<3x3xf32>, tensor<2x2xf32>, tensor<f32>) -> tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}
