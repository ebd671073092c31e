// RUN: hloreduce-opt %s --leave-windows | FileCheck %s

// CHECK-LABEL: @overlapping
// CHECK:         hloreduce.xla = "XLA exchanges the edges
func.func @overlapping(%x: tensor<100xf32>) -> tensor<98xf32> {
  %init = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 3>} : (tensor<100xf32>, tensor<f32>) -> tensor<98xf32>
  return %r : tensor<98xf32>
}

// CHECK-LABEL: @negative_side_by_side
// CHECK-NOT:     hloreduce.xla
func.func @negative_side_by_side(%x: tensor<100xf32>) -> tensor<25xf32> {
  %init = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 4>, window_strides = array<i64: 4>} : (tensor<100xf32>, tensor<f32>) -> tensor<25xf32>
  return %r : tensor<25xf32>
}
