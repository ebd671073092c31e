// The reduce walk, along rows, down columns and over a whole tensor. Its inputs count up from 0.
//
// RUN: hloreduce-run %s | FileCheck --match-full-lines %s
// RUN: hloreduce-opt %s --emit=schedule | FileCheck --check-prefix=KERNEL %s
// RUN: hloreduce-run %s --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | FileCheck --match-full-lines %s

// Row r holds r + 0 to r + 999, and 0 + 1 + ... + 999 is 499500. The init, 7, counts once.
// CHECK-LABEL: EXEC @row_sums
// CHECK-NEXT:  3xi32=499507 500507 501507
// KERNEL:      kernel: {{.*}}rows
func.func @row_sums() -> tensor<3xi32> {
  %row = stablehlo.iota dim = 0 : tensor<3x1000xi32>
  %column = stablehlo.iota dim = 1 : tensor<3x1000xi32>
  %x = stablehlo.add %row, %column : tensor<3x1000xi32>
  %init = stablehlo.constant dense<7> : tensor<i32>
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1] : (tensor<3x1000xi32>, tensor<i32>) -> tensor<3xi32>
  return %r : tensor<3xi32>
}

// Column c holds 0, c, 2c, ..., 99c. Seventeen columns are one vector and one lane more. The barrier puts them in memory.
// CHECK-LABEL: EXEC @column_maxima
// CHECK-NEXT:  17xf32=0 99 198 297 396 495 594 693 792 891 990 1089 1188 1287 1386 1485 1584
// KERNEL:      kernel: {{.*}}columns
func.func @column_maxima() -> tensor<17xf32> {
  %row = stablehlo.iota dim = 0 : tensor<100x17xf32>
  %column = stablehlo.iota dim = 1 : tensor<100x17xf32>
  %products = stablehlo.multiply %row, %column : tensor<100x17xf32>
  %x = stablehlo.optimization_barrier %products : tensor<100x17xf32>
  %init = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %r = stablehlo.reduce(%x init: %init) applies stablehlo.maximum across dimensions = [0] : (tensor<100x17xf32>, tensor<f32>) -> tensor<17xf32>
  return %r : tensor<17xf32>
}

// A sum in bf16 itself would stall at 256.
// CHECK-LABEL: EXEC @narrow_floats_accumulate_wide
// CHECK-NEXT:  bf16=4096
// KERNEL:      kernel:
func.func @narrow_floats_accumulate_wide() -> tensor<bf16> {
  %x = util.unfoldable_constant dense<1.0> : tensor<64x64xbf16>
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0, 1] : (tensor<64x64xbf16>, tensor<bf16>) -> tensor<bf16>
  return %r : tensor<bf16>
}

// The input is 0 to 299 over and over, so the first of its maxima is at 299.
// CHECK-LABEL: EXEC @first_of_equal_maxima
// CHECK-NEXT:  i32=299
// KERNEL:      kernel:
func.func @first_of_equal_maxima() -> tensor<i32> {
  %x = stablehlo.iota dim = 1 : tensor<10x300xf32>
  %r = "hloreduce.reduce"(%x) {kind = "argmax", dimensions = array<i64: 0, 1>} : (tensor<10x300xf32>) -> tensor<i32>
  return %r : tensor<i32>
}

// Two stages in one kernel. The variance of 0 to n - 1 is (n^2 - 1) / 12, and n is 1001.
// CHECK-LABEL: EXEC @variance
// CHECK-NEXT:  f32=83500
// KERNEL:      kernel:
func.func @variance() -> tensor<f32> {
  %x = stablehlo.iota dim = 0 : tensor<1001xf32>
  %r = "hloreduce.reduce"(%x) {kind = "var", dimensions = array<i64: 0>} : (tensor<1001xf32>) -> tensor<f32>
  return %r : tensor<f32>
}
