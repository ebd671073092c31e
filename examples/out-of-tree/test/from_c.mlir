// REQUIRES: cc
// RUN: mkdir -p %t
// RUN: %opt %s --split=tile=128 --symbol=row_sums --emit=object -o %t/row_sums.o
// RUN: %opt %s --split=tile=128 --symbol=row_sums --emit=header -o %t/row_sums.h
// RUN: cc -std=c99 -Wall -Werror -I%t %S/../caller.c %t/row_sums.o -lm -o %t/caller
// RUN: %t/caller | FileCheck %s
// CHECK: sums: 512 130816

func.func @main(%x: tensor<2x512xf32>) -> tensor<2xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<2x512xf32>, tensor<f32>) -> tensor<2xf32>
  return %sum : tensor<2xf32>
}
