// RUN: hloreduce-opt %s --form-exact-windows | FileCheck %s

// `form-windows` would accumulate in f64. Here `exact-sums` chooses the accumulator.
// CHECK-LABEL: @prefix_sums
// CHECK:         hloreduce.reduction {{.*}}scan = "forward"
// CHECK:         order = any, identity = [dense<-0.000000e+00> : tensor<f32>]
func.func @prefix_sums(%x: tensor<100xf32>) -> tensor<100xf32> {
  %init = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 100>, padding = dense<[[99, 0]]> : tensor<1x2xi64>} : (tensor<100xf32>, tensor<f32>) -> tensor<100xf32>
  return %r : tensor<100xf32>
}

// CHECK-LABEL: @negative_short_and_unpadded
// CHECK:         stablehlo.reduce_window
func.func @negative_short_and_unpadded(%x: tensor<100xf32>) -> tensor<98xf32> {
  %init = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 3>} : (tensor<100xf32>, tensor<f32>) -> tensor<98xf32>
  return %r : tensor<98xf32>
}
