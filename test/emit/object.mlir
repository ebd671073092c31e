// `--emit=object` makes one C function of several kernels and the arithmetic between them. It needs no JAX to run.
//
// REQUIRES: cc
// RUN: mkdir -p %t
// RUN: hloreduce-opt %s --emit=object -o %t/main.o
// RUN: hloreduce-opt %s --emit=header -o %t/main.h
// RUN: cc -std=c99 -Wall -Werror -I%t %S/Inputs/caller.c %t/main.o -lm -o %t/caller
// RUN: %t/caller | FileCheck --match-full-lines %s

// The caller passes the rows 2 9 0 6 0 and 4 6 3 2 4, whose squares sum to 121 and 81.
// CHECK:      medians 2 4
// CHECK-NEXT: twice the norms 22 18
// CHECK-NEXT: prefix sums 2 11 11 17 17 4 10 13 15 19
func.func @main(%x: tensor<2x5xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2x5xf32>) {
  %medians = "hloreduce.reduce"(%x) {kind = "median", dimensions = array<i64: 1>} : (tensor<2x5xf32>) -> tensor<2xf32>
  %norms = "hloreduce.reduce"(%x) {kind = "norm2", dimensions = array<i64: 1>} : (tensor<2x5xf32>) -> tensor<2xf32>
  %twice = stablehlo.add %norms, %norms : tensor<2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 1, 5>, padding = dense<[[0, 0], [4, 0]]> : tensor<2x2xi64>} : (tensor<2x5xf32>, tensor<f32>) -> tensor<2x5xf32>
  return %medians, %twice, %sums : tensor<2xf32>, tensor<2xf32>, tensor<2x5xf32>
}
