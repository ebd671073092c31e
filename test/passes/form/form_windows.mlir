// RUN: hloreduce-opt %s --form-windows | filecheck %s
// RUN: hloreduce-opt %s --emit=schedule | filecheck %s --check-prefix=SCHEDULE

// CHECK-LABEL: @suffix_sums
// CHECK:         sizes = [4, 100], dimensions = [] {scan = "reverse", scan_dimension = 1 : i64}
// CHECK:         order = any, identity = [dense<-0.000000e+00> : tensor<f64>]
// SCHEDULE:      scan rows lanes=16
func.func @suffix_sums(%x: tensor<4x100xf32>) -> tensor<4x100xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %r = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %s = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) {window_dimensions = array<i64: 1, 100>, padding = dense<[[0, 0], [0, 99]]> : tensor<2x2xi64>} : (tensor<4x100xf32>, tensor<f32>) -> tensor<4x100xf32>
  return %r : tensor<4x100xf32>
}

// CHECK-LABEL: @padded_windows
// CHECK-NOT:     stablehlo.pad
// CHECK:         sizes = [51], dimensions = [] {{.*}}extents = array<i64: 100>{{.*}}padding_low = array<i64: 22>
// SCHEDULE:      windows lanes=16 tile=51
func.func @padded_windows(%x: tensor<100xi32>, %init: tensor<i32>) -> tensor<51xi32> {
  %p = stablehlo.pad %x, %init, low = [2], high = [0], interior = [0] : (tensor<100xi32>, tensor<i32>) -> tensor<102xi32>
  %r = "stablehlo.reduce_window"(%p, %init) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %s = stablehlo.maximum %a, %b : tensor<i32>
    stablehlo.return %s : tensor<i32>
  }) {window_dimensions = array<i64: 41>, window_strides = array<i64: 2>, padding = dense<[[20, 20]]> : tensor<1x2xi64>} : (tensor<102xi32>, tensor<i32>) -> tensor<51xi32>
  return %r : tensor<51xi32>
}

// CHECK-LABEL: @negative_short_and_unpadded
// CHECK:         stablehlo.reduce_window
func.func @negative_short_and_unpadded(%x: tensor<100xi32>, %init: tensor<i32>) -> tensor<98xi32> {
  %r = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %s = stablehlo.maximum %a, %b : tensor<i32>
    stablehlo.return %s : tensor<i32>
  }) {window_dimensions = array<i64: 3>} : (tensor<100xi32>, tensor<i32>) -> tensor<98xi32>
  return %r : tensor<98xi32>
}
