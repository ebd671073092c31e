// The scan walk. Each scan is long enough for a kernel, and a strided slice of it is shown.
//
// RUN: hloreduce-run %s | FileCheck --match-full-lines %s
// RUN: hloreduce-opt %s --emit=schedule | FileCheck --check-prefix=KERNEL %s
// RUN: hloreduce-run %s --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | FileCheck --match-full-lines %s

// 0 + 1 + ... + n is n (n + 1) / 2, here for n = 0, 1000, 2000, 3000 and 4000.
// CHECK-LABEL: EXEC @prefix_sums
// CHECK-NEXT:  5xi32=0 500500 2001000 4501500 8002000
// KERNEL:      kernel: {{.*}}scan rows
func.func @prefix_sums() -> tensor<5xi32> {
  %x = stablehlo.iota dim = 0 : tensor<4001xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) {window_dimensions = array<i64: 4001>, padding = dense<[[4000, 0]]> : tensor<1x2xi64>} : (tensor<4001xi32>, tensor<i32>) -> tensor<4001xi32>
  %r = stablehlo.slice %sums [0:4001:1000] : (tensor<4001xi32>) -> tensor<5xi32>
  return %r : tensor<5xi32>
}

// Column c holds c in each of 400 rows, so the sum from row r to the end is (400 - r) c. Rows 0 and 399 are shown.
// CHECK-LABEL: EXEC @suffix_sums_down_columns
// CHECK-NEXT:  2x3xf32=[0 6400 12800][0 16 32]
// KERNEL:      kernel: {{.*}}scan columns
func.func @suffix_sums_down_columns() -> tensor<2x3xf32> {
  %x = stablehlo.iota dim = 1 : tensor<400x33xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 400, 1>, padding = dense<[[0, 399], [0, 0]]> : tensor<2x2xi64>} : (tensor<400x33xf32>, tensor<f32>) -> tensor<400x33xf32>
  %r = stablehlo.slice %sums [0:400:399, 0:33:16] : (tensor<400x33xf32>) -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// The input is |n - 2000|, which falls to 0 and rises again. Its running minimum stays at 0.
// CHECK-LABEL: EXEC @running_minimum
// CHECK-NEXT:  5xf32=2000 1000 0 0 0
// KERNEL:      kernel: {{.*}}scan
func.func @running_minimum() -> tensor<5xf32> {
  %n = stablehlo.iota dim = 0 : tensor<4001xf32>
  %middle = stablehlo.constant dense<2000.0> : tensor<4001xf32>
  %gap = stablehlo.subtract %n, %middle : tensor<4001xf32>
  %x = stablehlo.abs %gap : tensor<4001xf32>
  %init = stablehlo.constant dense<0x7F800000> : tensor<f32>
  %least = "stablehlo.reduce_window"(%x, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.minimum %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 4001>, padding = dense<[[4000, 0]]> : tensor<1x2xi64>} : (tensor<4001xf32>, tensor<f32>) -> tensor<4001xf32>
  %r = stablehlo.slice %least [0:4001:1000] : (tensor<4001xf32>) -> tensor<5xf32>
  return %r : tensor<5xf32>
}

// The sums of the first 512, 1024, 1536 and 2048 ones. In bf16 itself they would stall at 256.
// CHECK-LABEL: EXEC @narrow_floats_accumulate_wide
// CHECK-NEXT:  4xbf16=512 1024 1536 2048
// KERNEL:      kernel: {{.*}}scan
func.func @narrow_floats_accumulate_wide() -> tensor<4xbf16> {
  %x = util.unfoldable_constant dense<1.0> : tensor<2048xbf16>
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<bf16>, %b: tensor<bf16>):
    %c = stablehlo.add %a, %b : tensor<bf16>
    stablehlo.return %c : tensor<bf16>
  }) {window_dimensions = array<i64: 2048>, padding = dense<[[2047, 0]]> : tensor<1x2xi64>} : (tensor<2048xbf16>, tensor<bf16>) -> tensor<2048xbf16>
  %r = stablehlo.slice %sums [511:2048:512] : (tensor<2048xbf16>) -> tensor<4xbf16>
  return %r : tensor<4xbf16>
}
