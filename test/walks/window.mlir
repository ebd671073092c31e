// The window walk. Each input is large enough for a kernel, and a strided slice of the windows is shown.
//
// RUN: hloreduce-run %s | FileCheck --match-full-lines %s
// RUN: hloreduce-opt %s --emit=schedule | FileCheck --check-prefix=KERNEL %s
// RUN: hloreduce-run %s --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | FileCheck --match-full-lines %s

// The window at n holds n to n + 99, and so sums to 100 n + 4950.
// CHECK-LABEL: EXEC @moving_sums
// CHECK-NEXT:  4xi32=4950 104950 204950 304950
// KERNEL:      kernel: {{.*}}windows
func.func @moving_sums() -> tensor<4xi32> {
  %x = stablehlo.iota dim = 0 : tensor<3100xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {window_dimensions = array<i64: 100>} : (tensor<3100xi32>, tensor<i32>) -> tensor<3001xi32>
  %r = stablehlo.slice %sums [0:3001:1000] : (tensor<3001xi32>) -> tensor<4xi32>
  return %r : tensor<4xi32>
}

// A 7x7 window that is centred on a corner holds 4x4 ones, on an edge 4x7, and in the middle all 49.
// CHECK-LABEL: EXEC @padding_adds_nothing
// CHECK-NEXT:  3x3xf32=[16 28 16][28 49 28][16 28 16]
// KERNEL:      kernel: {{.*}}windows
func.func @padding_adds_nothing() -> tensor<3x3xf32> {
  %x = util.unfoldable_constant dense<1.0> : tensor<65x65xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 7, 7>, padding = dense<3> : tensor<2x2xi64>} : (tensor<65x65xf32>, tensor<f32>) -> tensor<65x65xf32>
  %r = stablehlo.slice %sums [0:65:32, 0:65:32] : (tensor<65x65xf32>) -> tensor<3x3xf32>
  return %r : tensor<3x3xf32>
}

// Window n starts at 2 n and takes every third element, 51 in all, so its last and largest is 2 n + 150.
// CHECK-LABEL: EXEC @strides_and_dilations
// CHECK-NEXT:  3xf32=150 2150 4150
// KERNEL:      kernel: {{.*}}windows
func.func @strides_and_dilations() -> tensor<3xf32> {
  %x = stablehlo.iota dim = 0 : tensor<4151xf32>
  %init = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %most = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 51>, window_strides = array<i64: 2>, window_dilations = array<i64: 3>} : (tensor<4151xf32>, tensor<f32>) -> tensor<2001xf32>
  %r = stablehlo.slice %most [0:2001:1000] : (tensor<2001xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// Ones, but for an infinity at 1000. Windows 901 to 1000 hold it, and window 1001 shows no trace of it.
// CHECK-LABEL: EXEC @an_infinity_leaves_with_its_window
// CHECK-NEXT:  2xf32=100 INF
// CHECK-NEXT:  2xf32=INF 100
// KERNEL:      kernel: {{.*}}windows
func.func @an_infinity_leaves_with_its_window() -> (tensor<2xf32>, tensor<2xf32>) {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %infinity = util.unfoldable_constant dense<0x7F800000> : tensor<1xf32>
  %x = stablehlo.pad %infinity, %one, low = [1000], high = [2099], interior = [0] : (tensor<1xf32>, tensor<f32>) -> tensor<3100xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 100>} : (tensor<3100xf32>, tensor<f32>) -> tensor<3001xf32>
  %enters = stablehlo.slice %sums [900:902] : (tensor<3001xf32>) -> tensor<2xf32>
  %leaves = stablehlo.slice %sums [1000:1002] : (tensor<3001xf32>) -> tensor<2xf32>
  return %enters, %leaves : tensor<2xf32>, tensor<2xf32>
}
