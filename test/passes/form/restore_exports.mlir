// RUN: hloreduce-opt %s --restore-exports --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @carries_its_text
// CHECK-NOT:     hloreduce.written
// CHECK-NEXT:    "hloreduce.reduce"(%arg0)
// CHECK-NEXT:    return
func.func @carries_its_text(%x: tensor<2xf32>) -> tensor<f32> attributes {hloreduce.written =
    "func.func @main(%x: tensor<2xf32>) -> tensor<f32> {\0A%r = \22hloreduce.reduce\22(%x) {kind = \22sum\22, dimensions = array<i64: 0>} : (tensor<2xf32>) -> tensor<f32>\0Areturn %r : tensor<f32>\0A}"} {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// -----

// CHECK-LABEL: @negative_no_text_and_no_sum
// CHECK-NEXT:    stablehlo.maximum
func.func @negative_no_text_and_no_sum(%x: tensor<f32>) -> tensor<f32> attributes {hloreduce.written = ""} {
  %r = stablehlo.maximum %x, %x : tensor<f32>
  return %r : tensor<f32>
}

// -----

// expected-error@+1 {{export it with exact=True}}
func.func @no_text(%x: tensor<f32>) -> tensor<f32> attributes {hloreduce.written = ""} {
  %r = stablehlo.add %x, %x : tensor<f32>
  return %r : tensor<f32>
}
