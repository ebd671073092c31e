// The sort walk.
//
// RUN: hloreduce-run %s | FileCheck --match-full-lines %s
// RUN: hloreduce-opt %s --emit=schedule | FileCheck --check-prefix=KERNEL %s
// RUN: hloreduce-run %s --backend=xla | FileCheck --match-full-lines %s
// RUN: hloreduce-run %s --backend=reference | FileCheck --match-full-lines %s

// Element n is 10 n mod 1001, so each of 0 to 1000 is there once, and the element of rank r is r.
// CHECK-LABEL: EXEC @a_long_row
// CHECK-NEXT:  i1=01
// KERNEL:      kernel: sort {{.*}}method=rows
func.func @a_long_row() -> tensor<i1> {
  %n = stablehlo.iota dim = 0 : tensor<1001xi32>
  %ten = util.unfoldable_constant dense<10> : tensor<1001xi32>
  %count = stablehlo.constant dense<1001> : tensor<1001xi32>
  %tens = stablehlo.multiply %n, %ten : tensor<1001xi32>
  %x = stablehlo.remainder %tens, %count : tensor<1001xi32>
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) : (tensor<1001xi32>) -> tensor<1001xi32>
  %right = stablehlo.compare EQ, %sorted, %n : (tensor<1001xi32>, tensor<1001xi32>) -> tensor<1001xi1>
  %true = stablehlo.constant dense<true> : tensor<i1>
  %all = stablehlo.reduce(%right init: %true) applies stablehlo.and across dimensions = [0] : (tensor<1001xi1>, tensor<i1>) -> tensor<i1>
  return %all : tensor<i1>
}

// Downward in the total order: NaN, infinity, both ones in their own order, +0, -0, and last the NaN with a sign.
// CHECK-LABEL: EXEC @down_the_columns
// CHECK-NEXT:  7xi32=3 6 1 4 5 0 2
// KERNEL:      kernel: sort {{.*}}method=across
func.func @down_the_columns() -> tensor<7xi32> {
  %column = util.unfoldable_constant dense<[-0.0, 1.0, 0xFFC00000, 0x7FC00000, 1.0, 0.0, 0x7F800000]> : tensor<7xf32>
  %x = stablehlo.broadcast_in_dim %column, dims = [0] : (tensor<7xf32>) -> tensor<7x20xf32>
  %places = stablehlo.iota dim = 0 : tensor<7x20xi32>
  %r:2 = "stablehlo.sort"(%x, %places) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
    %c = stablehlo.compare GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<7x20xf32>, tensor<7x20xi32>) -> (tensor<7x20xf32>, tensor<7x20xi32>)
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %most = stablehlo.reduce(%r#1 init: %zero) applies stablehlo.maximum across dimensions = [1] : (tensor<7x20xi32>, tensor<i32>) -> tensor<7xi32>
  return %most : tensor<7xi32>
}

// The form itself, with two keys in opposite directions, and ties from the end.
// CHECK-LABEL: EXEC @two_keys
// CHECK-NEXT:  5xi32=3 1 4 2 0
// KERNEL:      kernel: sort of 1 row of 5 by 2 keys
func.func @two_keys() -> tensor<5xi32> {
  %x = util.unfoldable_constant dense<[7, -1, 7, -1, 7]> : tensor<5xi64>
  %y = util.unfoldable_constant dense<[0.5, 1.0, 2.0, 3.0, 2.0]> : tensor<5xf64>
  %r = "hloreduce.sort"() ({
    %a = "hloreduce.load"(%x) {offset = 0 : i64, strides = array<i64: 1>} : (tensor<5xi64>) -> tensor<i64>
    %b = "hloreduce.load"(%y) {offset = 0 : i64, strides = array<i64: 1>} : (tensor<5xf64>) -> tensor<f64>
    %place = "hloreduce.index"() {offset = 0 : i64, strides = array<i64: 1>} : () -> tensor<i32>
    stablehlo.return %a, %b, %place : tensor<i64>, tensor<f64>, tensor<i32>
  }) {sizes = array<i64: 5>, dimension = 0 : i64, directions = array<i64: 1, -1>, reverse = true} : () -> tensor<5xi32>
  return %r : tensor<5xi32>
}
