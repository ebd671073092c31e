// RUN: hloreduce-opt %s --expand-named --narrow-sums | FileCheck %s

// CHECK-LABEL: @fits
// CHECK: identity = [dense<0> : tensor<ui16>]
// CHECK: stablehlo.convert %{{.*}} : (tensor<ui16>) -> tensor<i32>
func.func @fits(%x: tensor<257xui8>) -> tensor<ui32> {
  %0 = "hloreduce.reduce"(%x) {kind = "sum", dimensions = array<i64: 0>} : (tensor<257xui8>) -> tensor<ui32>
  return %0 : tensor<ui32>
}

// CHECK-LABEL: @negative_one_too_many
// CHECK: identity = [dense<0> : tensor<i32>]
func.func @negative_one_too_many(%x: tensor<258xui8>) -> tensor<ui32> {
  %0 = "hloreduce.reduce"(%x) {kind = "sum", dimensions = array<i64: 0>} : (tensor<258xui8>) -> tensor<ui32>
  return %0 : tensor<ui32>
}
