// RUN: hloreduce-opt %s --expand-named --form-reductions --order-keys | FileCheck %s

// CHECK-LABEL: @maximum
// CHECK: identity = [dense<-32768> : tensor<i16>]
// CHECK: combine(%[[A:.*]]: tensor<i16>, %[[B:.*]]: tensor<i16>)
// CHECK-NEXT: stablehlo.maximum %[[A]], %[[B]]
// CHECK: stablehlo.bitcast_convert %{{.*}} : (tensor<i16>) -> tensor<f16>
func.func @maximum(%x: tensor<1000xf16>) -> tensor<f16> {
  %zero = stablehlo.constant dense<0.0> : tensor<f16>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<1000xf16>, tensor<f16>) -> tensor<f16>
  return %0 : tensor<f16>
}

// CHECK-LABEL: @argmin
// CHECK: identity = [dense<2147483647> : tensor<i32>, dense<2147483647> : tensor<i32>]
func.func @argmin(%x: tensor<1000xf32>) -> tensor<i32> {
  %0 = "hloreduce.reduce"(%x) {kind = "argmin", dimensions = array<i64: 0>} : (tensor<1000xf32>) -> tensor<i32>
  return %0 : tensor<i32>
}

// The key of an argmin forgets the sign of a zero, which the value must keep.
// CHECK-LABEL: @negative_value_is_used
// CHECK-NOT: bitcast_convert
func.func @negative_value_is_used(%x: tensor<1000xf32>) -> (tensor<f32>, tensor<i32>) {
  %0:2 = "hloreduce.reduce"(%x) {kind = "min", dimensions = array<i64: 0>} : (tensor<1000xf32>) -> (tensor<f32>, tensor<i32>)
  return %0#0, %0#1 : tensor<f32>, tensor<i32>
}
